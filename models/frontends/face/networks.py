"""Finding faces and measuring their pose with MediaPipe's two small networks."""

from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from lipbus.models.base.arrays import Floats, Picture
from lipbus.models.frontends.face.pose import UNMOVED, Pose, cut
from lipbus.models.frontends.onnx_session import new_session

DETECTOR_SIZE = 128
MESH_SIZE = 192
MESH_CENTRE, MESH_SPAN = -0.3j, 2.7
# Indices into the 468-point face mesh. None of these points moves much in speech.
LEFT_EYE, RIGHT_EYE, NOSE_BRIDGE = 33, 263, 168
UNDER_NOSE = [2, 164, 167, 393, 165, 391, 98, 327]
BRIDGE_TO_LIP = 0.63
"""The usual distance from the nose bridge to `UNDER_NOSE`, in face units."""


@cache
def _network(name: str) -> Any:
    return new_session(Path(__file__).with_name(f"{name}.onnx").read_bytes())


def _run(name: str, patch: Picture, lowest: float) -> list[Floats]:
    """A network's outputs, smallest first, for a patch stretched from `lowest` to 1."""
    stretched = cv2.normalize(
        patch, patch.astype(np.float32), lowest, 1, cv2.NORM_MINMAX, cv2.CV_32F
    )
    network = _network(name)
    outputs = network.run(None, {network.get_inputs()[0].name: stretched[None, None]})
    return sorted((output.ravel() for output in outputs), key=len)


@cache
def _anchors() -> Floats:
    """The centre of each detector cell as (x, y), in the order of the network's outputs."""
    layers = []
    for cells, per_cell in ((16, 2), (8, 6)):
        y, x = (np.mgrid[:cells, :cells] + 0.5) * DETECTOR_SIZE / cells
        layers.append(np.repeat(np.column_stack([x.ravel(), y.ravel()]), per_cell, axis=0))
    return np.concatenate(layers)


def _pose_of(left_eye: complex, right_eye: complex, down: complex, origin: complex) -> Pose:
    return Pose(complex(origin), complex((right_eye - left_eye) - 1j * down) / 2)


def detect(picture: Picture, centre: complex, span: float) -> list[Pose]:
    """The rough poses of the faces in a square of `span` pixels around `centre`, largest first."""
    patch = cut(picture, UNMOVED, centre, span, DETECTOR_SIZE)
    logits, boxes = _run("face_detection_short_range", patch, -1)
    boxes, found = boxes.reshape(len(logits), 8, 2), np.flatnonzero(logits > 0)
    poses: list[Pose] = []
    for cell in found[np.argsort(-logits[found])]:
        points = (boxes[cell, 2:] + _anchors()[cell] - DETECTOR_SIZE / 2) @ np.array([1, 1j])
        left, right, _, mouth = (centre + points * span / DETECTOR_SIZE)[:4]
        eyes = (left + right) / 2
        # The detector marks the pupils, which stand two thirds of a face unit apart.
        pose = _pose_of(1.5 * left, 1.5 * right, 1.3 * (mouth - eyes), eyes + 0.72 * (mouth - eyes))
        if not any(pose.overlaps(other) for other in poses):
            poses.append(pose)
    return sorted(poses, key=lambda pose: -abs(pose.axis))


def measure(picture: Picture, near: Pose) -> Pose | None:
    """The exact pose of the face at about `near`, or None if no face is there."""
    patch = cut(picture, near, MESH_CENTRE, MESH_SPAN, MESH_SIZE)
    presence, mesh = _run("face_landmark", patch, 0)
    if presence[0] < 0:
        return None
    points = (mesh.reshape(-1, 3)[:, :2] - MESH_SIZE / 2) @ np.array([1, 1j])
    points = MESH_CENTRE + points * MESH_SPAN / MESH_SIZE
    origin = points[UNDER_NOSE].mean()
    down = (origin - points[NOSE_BRIDGE]) / BRIDGE_TO_LIP
    return near.then(_pose_of(points[LEFT_EYE], points[RIGHT_EYE], down, origin))
