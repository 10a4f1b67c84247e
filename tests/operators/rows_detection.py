"""Rows for boxes, anchors, regions and deformable sampling, against plain loops."""

import itertools

import numpy as np
from operators.table import Row
from scipy.ndimage import map_coordinates

VARIANCES = np.array([0.1, 0.1, 0.2, 0.2])


def boxes(d, *shape):
    start = d.uniform(*shape, 2, high=0.5)
    return np.concatenate([start, start + d.uniform(*shape, 2, low=0.1, high=0.5)], -1)


def iou(a, b):
    shared = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0).prod()
    return shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared)


def ious(a, b):
    return np.array([[iou(p, q) for q in b] for p in a]).reshape(len(a), len(b))


def centered(box):
    return np.concatenate([(box[..., :2] + box[..., 2:]) / 2, box[..., 2:] - box[..., :2]], -1)


def encoded(box, anchor):
    box, anchor = centered(box), centered(anchor)
    shift, size = (box[..., :2] - anchor[..., :2]) / anchor[..., 2:], box[..., 2:] / anchor[..., 2:]
    return np.concatenate([shift, np.log(size)], -1)


def decoded(offsets, anchor):
    middle = anchor[..., :2] + offsets[..., :2] * anchor[..., 2:]
    half = np.exp(offsets[..., 2:]) * anchor[..., 2:] / 2
    return np.concatenate([middle - half, middle + half], -1)


def best_first(rows):
    return rows[np.argsort(-rows[:, 1], kind="stable")]


def survivors(rows, threshold):
    kept = []
    for at, row in enumerate(rows):
        if not any(rows[k, 0] == row[0] and iou(rows[k, 2:], row[2:]) > threshold for k in kept):
            kept.append(at)
    return kept


def detections(d):
    count = 6 * d.m
    columns = (
        d.integers(d.n, count, 1, high=3) + 0.5,
        d.uniform(d.n, count, 1),
        boxes(d, d.n, count),
    )
    return [np.concatenate(columns, -1)]


def nms(data, topk=None, form=lambda box: box):
    result = np.full_like(data, -1)
    for rows, out in zip(data, result):
        rows = best_first(rows[(rows[:, 1] > 0.1) & (rows[:, 0] != 2.5)])[:topk]
        plain = np.c_[np.trunc(rows[:, :1]), rows[:, 1:]]
        kept = rows[survivors(plain, 0.3)]
        out[: len(kept)] = np.c_[kept[:, :2], form(kept[:, 2:])]
    return result


def nms_gradient(heads, data):
    gradient = np.zeros_like(data)
    for image, place in np.argwhere(nms(data)[..., 1] >= 0):
        gradient[image, data[image, :, 1] == nms(data)[image, place, 1]] = heads[0][image, place]
    return [gradient]


def matching(scores, threshold, most=None):
    scores = scores.copy()
    rows, columns = (np.full(size, -1.0) for size in scores.shape)
    for _ in range(most or min(scores.shape)):
        if scores.max() > threshold:
            i, j = np.unravel_index(scores.argmax(), scores.shape)
            rows[i], columns[j], scores[i], scores[:, j] = j, i, -np.inf, -np.inf
    return rows, columns


def stacked(results):
    return [np.stack(parts) for parts in zip(*results)]


def priors(data):
    height, width = data.shape[2:]
    forms = [(0.3, 1), (0.5, 1), (0.3, 4)]
    rows = [
        ((x + 0.5) / width, (y + 0.5) / height, s * r**0.5 * height / width, s / r**0.5)
        for y, x, (s, r) in itertools.product(range(height), range(width), forms)
    ]
    return decoded(np.zeros(4), np.array(rows))[None]


def labelled(d):
    label = np.concatenate([d.integers(d.n, 3, 1, high=2), boxes(d, d.n, 3)], -1)
    label[:, 2] = -1
    return [boxes(d, 1, 5 * d.m), label, d.normal(d.n, 3, 5 * d.m)]


def targets(anchor, label, logits):
    overlaps = ious(anchor, label[:2, 1:])
    claimed, best = matching(overlaps, 1e-6)[0].astype(int), overlaps.max(1)
    positive = (claimed >= 0) | (best > 0.5)
    matched = label[np.where(claimed >= 0, claimed, overlaps.argmax(1))]
    classes = np.where(positive, matched[:, 0] + 1, -1)
    hardest = np.argsort(np.exp(logits[0]) / np.exp(logits).sum(0))
    classes[hardest[(~positive & (best < 0.5))[hardest]][: max(positive.sum(), 3)]] = 0
    mask = positive.repeat(4) * 1.0
    return (encoded(matched[:, 1:], anchor) / VARIANCES).ravel() * mask, mask, classes


def detected(chances, offsets, anchor):
    corners = decoded(offsets.reshape(-1, 4) * VARIANCES, centered(anchor)).clip(0, 1)
    rows = np.c_[chances[[0, 2]].argmax(0), chances[[0, 2]].max(0), corners]
    rows = best_first(rows[rows[:, 1] >= 0.4])
    rows[np.setdiff1d(range(len(rows)), survivors(rows, 0.5)).astype(int), 0] = -1
    return np.r_[rows, np.full((len(anchor) - len(rows), 6), -1)]


def proposal_inputs(d):
    sizes = np.tile([8 * d.m, 24, 1], (d.n, 1)).astype(d.dtype)
    return [d.uniform(d.n, 2, d.m, 3), d.normal(d.n, 4, d.m, 3) / 4, sizes]


def proposed(scores, deltas, sizes):
    results = []
    for image, (height, width, _) in enumerate(sizes):
        cells = np.array(
            [(x * 8 + 3.5, y * 8 + 3.5, 16, 16) for y, x in np.ndindex(*scores.shape[2:])]
        )
        corners = decoded(deltas[image].reshape(4, -1).T, cells) + np.array([1, 1, -1, -1]) / 2
        corners = corners.clip(0, [width - 1, height - 1] * 2)
        rows = best_first(np.c_[np.full(len(cells), image), scores[image, 1].ravel(), corners])[:9]
        kept = survivors(rows + np.array([0, 0, 0, 0, 1, 1]), 0.3)
        results += list(rows[np.resize(kept, 8)])
    return np.delete(results, 1, 1), np.array(results)[:, 1:2]


def regions(d, channels=4):
    rois = np.concatenate([d.integers(d.n, 1, high=2), boxes(d, d.n) * 14], -1)
    return [d.normal(2, channels, d.m + 2, 7), rois]


def sampled(image, y, x):
    near = -1 <= y <= image.shape[1] and -1 <= x <= image.shape[2]
    return near * np.array(
        [map_coordinates(c, [[y], [x]], order=1, mode="nearest")[0] for c in image]
    )


def binned(data, rois, channels, pool):
    """`pool(image, box, row, column)` for the 2 by 2 bins of each region."""
    result = np.zeros((len(rois), channels, 2, 2))
    for r, i, j in np.ndindex(len(rois), 2, 2):
        result[r, :, i, j] = pool(data[int(rois[r, 0])], rois[r, 1:], i, j)
    return result


def aligned(image, box, i, j, samples=None):
    x, y, width, height, degrees = box
    width, height, angle = max(width, 1), max(height, 1), np.radians(degrees)
    counts = [samples or int(np.ceil(side / 2)) for side in (height, width)]
    values = []
    for a, b in np.ndindex(*counts):
        v, u = (
            (i - 1 + (a + 0.5) / counts[0]) * height / 2,
            (j - 1 + (b + 0.5) / counts[1]) * width / 2,
        )
        turned = complex(u, v) * np.exp(-1j * angle)
        values.append(sampled(image, y + turned.imag, x + turned.real))
    return np.mean(values, 0)


def upright(image, box, i, j, samples=None):
    box = np.r_[box[:2], np.maximum(box[2:], box[:2] + 1)]
    return aligned(image, [*centered(box), 0], i, j, samples)


def window(image, start, size, i, j):
    low, high = np.floor(start + size * [j, i] / 2), np.ceil(start + size * [j + 1, i + 1] / 2)
    pixels = image[:, int(low[1]) : int(high[1]), int(low[0]) : int(high[0])]
    return pixels.reshape(len(image), -1) if pixels.size else np.zeros((len(image), 1))


def window_max(image, box, i, j):
    box = np.floor(box / 2 + 0.5)
    return window(image, box[:2], box[2:] - box[:2] + 1, i, j).max(1)


def window_mean(image, box, i, j):
    box = np.floor(box + 0.5) / 2
    return window(image[2 * i + j :: 4], box[:2], box[2:] - box[:2] + 0.5, i, j).mean(1)


def shifted(data, rois, trans):
    def pool(image, row, i, j):
        box, shift = np.floor(row[:4] + 0.5) / 2, row[4:].reshape(2, 2, 2)[:, i, j]
        size = box[2:] - box[:2] + 0.5
        x, y = box[:2] - 0.5 + size * (np.array([j, i]) / 2 + shift * 0.1)
        inside = -0.5 <= y <= image.shape[1] - 0.5 and -0.5 <= x <= image.shape[2] - 0.5
        return sampled(image[2 * i + j :: 4], y, x) * inside

    return binned(data, np.c_[rois, trans.reshape(len(rois), 8)], 2, pool)


def mask_targets(rois, masks, matches, classes):
    planes = (matches + 3 * np.arange(len(rois))[:, None]).reshape(-1, 1)
    images, rows = masks.reshape(-1, 1, 6, 6), np.c_[planes, rois.reshape(-1, 4)]
    crops = binned(images, rows, 1, lambda *a: upright(*a, 2)).reshape(-1, 2, 1, 2, 2)
    weights = (classes[..., None] == np.arange(3))[..., None, None] * 1.0
    return np.broadcast_arrays(crops, weights)


def deformable_inputs(d, modulated):
    mask = [d.uniform(d.n, 4, d.m, 2)] * modulated
    return [
        d.normal(d.n, 36, d.m, 3),
        d.normal(d.n, 8, d.m, 2),
        *mask,
        d.normal(3, 12, 1, 2) / 4,
        d.normal(3),
    ]


def deformed(data, offset, *rest):
    *mask, weight, bias = rest
    result = np.zeros((len(data), 3, *offset.shape[2:]))
    for n, y, x, tap in np.ndindex(len(data), *offset.shape[2:], 2):
        columns = []
        for field, image in enumerate(np.split(data[n], 2)):
            at = np.array([y, x + tap]) + offset[n].reshape(2, 2, 2, -1, 2)[field, tap, :, y, x]
            if mask:
                columns += list(
                    sampled(np.pad(image, [(0, 0), (1, 1), (1, 1)]), *at + 1)
                    * mask[0][n, 2 * field + tap, y, x]
                )
            else:
                columns += list(sampled(image, *at) * ((at >= 0) & (at < image.shape[1:])).all())
        result[n, :, y, x] += (weight[:, :, 0, tap] * np.reshape(columns, (3, 12))).sum(1)
    return result + bias[:, None, None]


NMS = {"overlap_thresh": 0.3, "valid_thresh": 0.1, "id_index": 0, "background_id": 2}
POOL = {"pooled_size": (2, 2), "spatial_scale": 0.5}
SCORE_MAPS = {"pooled_size": 2, "group_size": 2, "output_dim": 2, "spatial_scale": 0.5}
DEFORMED = {"kernel": (1, 2), "num_filter": 3, "num_group": 3, "num_deformable_group": 2}
PROPOSALS = {
    "rpn_pre_nms_top_n": 9, "rpn_post_nms_top_n": 8, "threshold": 0.3, "rpn_min_size": 1,
    "scales": (2,), "ratios": (1,), "feature_stride": 8, "output_score": True,
}  # fmt: skip

ROWS = [
    Row("_contrib_box_nms", detections, nms, NMS, gradient=nms_gradient),
    Row(
        "_contrib_box_nms",
        detections,
        lambda x: nms(x, 7, centered),
        NMS | {"topk": 7, "out_format": "center"},
    ),
    Row("_contrib_box_iou", lambda d: [boxes(d, d.n), boxes(d, d.m)], ious, order=0),
    Row(
        "_contrib_box_encode",
        lambda d: [
            d.integers(d.n, d.m, low=-1, high=2),
            d.integers(d.n, d.m, high=2),
            boxes(d, d.n, d.m),
            boxes(d, d.n, 2),
            d.normal(4),
            d.positive(4),
        ],
        lambda samples, matches, anchors, refs, means, stds: [
            (samples[..., None] > 0) * x
            for x in (
                (
                    encoded(np.take_along_axis(refs, matches.astype(int)[..., None], 1), anchors)
                    - means
                )
                / stds,
                np.ones(4),
            )
        ],
        order=0,
    ),
    Row(
        "_contrib_box_decode",
        lambda d: [d.normal(d.n, d.m, 4), boxes(d, 1, d.m)],
        lambda x, a: decoded(np.minimum(x * [2, 1, 1, 1], [99, 99, 1, 1]), a),
        {"std0": 2, "clip": 1},
        order=0,
    ),
    Row(
        "_contrib_bipartite_matching",
        lambda d: [d.normal(d.n, d.m, 5)],
        lambda x: stacked(matching(s, 0.5, 3) for s in x),
        {"threshold": 0.5, "topk": 3},
        order=0,
        empty=False,
    ),
    Row(
        "_contrib_MultiBoxPrior",
        lambda d: [d.normal(1, 1, d.n, d.m)],
        priors,
        {"sizes": (0.3, 0.5), "ratios": (1, 4)},
        order=0,
        empty=False,
    ),
    Row(
        "_contrib_MultiBoxTarget",
        labelled,
        lambda a, *xs: stacked(targets(a[0], *x) for x in zip(*xs)),
        {"negative_mining_ratio": 1, "minimum_negative_samples": 3},
        order=0,
        empty=False,
    ),
    Row(
        "_contrib_MultiBoxDetection",
        lambda d: [d.uniform(d.n, 3, 5 * d.m), d.normal(d.n, 20 * d.m), boxes(d, 1, 5 * d.m)],
        lambda p, x, a: np.reshape(
            [detected(*pair, a[0]) for pair in zip(p, x)], (len(p), a.shape[1], 6)
        ),
        {"background_id": 1, "threshold": 0.4},
        order=0,
    ),
    *[
        Row(f"_contrib_{name}", proposal_inputs, proposed, PROPOSALS, order=0, empty=False)
        for name in ("Proposal", "MultiProposal")
    ],
    Row(
        "ROIPooling",
        lambda d: regions(d, 19),
        lambda x, r: binned(x, r, 19, window_max),
        POOL,
        wrt=(0,),
    ),
    Row(
        "_contrib_ROIAlign",
        lambda d: regions(d, 19),
        lambda x, r: binned(x, r, 19, lambda m, b, i, j: upright(m, b / 2, i, j)),
        POOL,
        wrt=(0,),
    ),
    Row(
        "_contrib_ROIAlign",
        regions,
        lambda x, r: binned(x, r, 1, lambda m, b, i, j: upright(m[2 * i + j :: 4], b / 2, i, j, 2)),
        POOL | {"sample_ratio": 2, "position_sensitive": True},
        wrt=(0,),
    ),
    Row(
        "_contrib_RROIAlign",
        lambda d: [regions(d)[0], np.c_[regions(d)[1], d.uniform(d.n, high=360)]],
        lambda x, r: binned(x, r, 4, lambda m, b, i, j: aligned(m, b / [2, 2, 2, 2, 1], i, j)),
        POOL,
        wrt=(0,),
    ),
    Row(
        "_contrib_PSROIPooling",
        lambda d: regions(d, 8),
        lambda x, r: binned(x, r, 2, window_mean),
        SCORE_MAPS,
        wrt=(0,),
    ),
    Row(
        "_contrib_DeformablePSROIPooling",
        lambda d: [*regions(d, 8), d.normal(d.n, 2, 2, 2)],
        shifted,
        SCORE_MAPS | {"trans_std": 0.1},
        wrt=(0, 2),
    ),
    Row(
        "_contrib_mrcnn_mask_target",
        lambda d: [
            boxes(d, d.n, 2) * 6,
            d.uniform(d.n, 3, 6, 6),
            d.integers(d.n, 2, high=3),
            d.integers(d.n, 2, high=3),
        ],
        mask_targets,
        {"num_rois": 2, "num_classes": 3, "mask_size": (2, 2)},
        order=0,
    ),
    Row(
        "_contrib_DeformableConvolution", lambda d: deformable_inputs(d, False), deformed, DEFORMED
    ),
    Row(
        "_contrib_ModulatedDeformableConvolution",
        lambda d: deformable_inputs(d, True),
        deformed,
        DEFORMED,
    ),
]
