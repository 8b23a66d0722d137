"""Finding faces and measuring their pose with MediaPipe's two small networks."""

from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import cv2
import numpy as np
from msgspec import Meta, Struct

from lipbus.models.base.arrays import Floats, Picture
from lipbus.models.base.settings import Positive
from lipbus.models.frontends.face.pose import UNMOVED, Pose, cut
from lipbus.models.frontends.onnx_session import new_session

DETECTOR_SIZE, MESH_SIZE = 128, 192
"""Pixels a side, as the networks take them."""
Landmark = Annotated[int, Meta(ge=0, lt=468)]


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


class Networks(Struct, frozen=True):
    """A model names its networks, so a file here is never changed: a new one gets a new name."""

    detector: Literal["face_detection_short_range"] = "face_detection_short_range"
    pupil_scale: float = 1.5
    """The detector marks the pupils, which stand two thirds of a face unit apart."""
    mouth_scale: float = 1.3
    """A face unit, as a multiple of the way from the eyes to the mouth."""
    origin_share: float = 0.72
    """How far along that way a pose's origin lies."""
    mesh: Literal["face_landmark"] = "face_landmark"
    mesh_drop: float = -0.3
    mesh_span: float = 2.7
    """The square that the mesh is shown, in face units."""
    landmarks: tuple[Landmark, Landmark, Landmark] = (33, 263, 168)
    """The eyes' outer corners and the nose bridge. Speech moves neither these nor the next."""
    under_nose: tuple[Landmark, ...] = (2, 164, 167, 393, 165, 391, 98, 327)
    bridge_to_lip: Positive = 0.63
    """The usual distance from the nose bridge to `under_nose`, in face units."""
    rough: float = 0.2
    """Landmarks this many face units from where they were sought are measured again."""

    def detect(self, picture: Picture, centre: complex, span: float) -> list[Pose]:
        """The rough poses of the faces in `span` square pixels around `centre`, largest first."""
        patch = cut(picture, UNMOVED, centre, span, DETECTOR_SIZE)
        logits, boxes = _run(self.detector, patch, -1)
        boxes, found = boxes.reshape(len(logits), 8, 2), np.flatnonzero(logits > 0)
        poses: list[Pose] = []
        for cell in found[np.argsort(-logits[found])]:
            points = (boxes[cell, 2:] + _anchors()[cell] - DETECTOR_SIZE / 2) @ np.array([1, 1j])
            left, right, _, mouth = (centre + points * span / DETECTOR_SIZE)[:4]
            eyes = (left + right) / 2
            pose = _pose_of(
                self.pupil_scale * left,
                self.pupil_scale * right,
                self.mouth_scale * (mouth - eyes),
                eyes + self.origin_share * (mouth - eyes),
            )
            if not any(pose.overlaps(other) for other in poses):
                poses.append(pose)
        return sorted(poses, key=lambda pose: -abs(pose.axis))

    def measure(self, picture: Picture, rough: Pose) -> Pose | None:
        """The exact pose of the face at about `rough`, or None if no face is there."""
        near = self._measure_once(picture, rough)
        # The mesh is exact only if the face nearly fills its view.
        is_far = near and rough.distance(near) > self.rough
        return self._measure_once(picture, near) if near and is_far else near

    def _measure_once(self, picture: Picture, near: Pose) -> Pose | None:
        centre = self.mesh_drop * 1j
        presence, mesh = _run(self.mesh, cut(picture, near, centre, self.mesh_span, MESH_SIZE), 0)
        if presence[0] < 0:
            return None
        points = (mesh.reshape(-1, 3)[:, :2] - MESH_SIZE / 2) @ np.array([1, 1j])
        points = centre + points * self.mesh_span / MESH_SIZE
        left, right, bridge = points[list(self.landmarks)]
        origin = points[list(self.under_nose)].mean()
        return near.then(_pose_of(left, right, (origin - bridge) / self.bridge_to_lip, origin))
