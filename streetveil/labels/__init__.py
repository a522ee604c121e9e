"""Reads truth from COCO, CVAT and YOLO files."""
