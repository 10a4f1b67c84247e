"""Operators for object detection: boxes, anchors, regions and deformable sampling."""
