"""Where the template and each scan lay in the maps' voxels when they were computed."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...core.errors import InputError
from . import corrections, geometry, nodes
from .nodes import Node, Volume

_STRAIGHT_VOXELS = 0.01


@dataclass(frozen=True)
class Placements:
    """Kept in the parameters of a result's node."""

    node: Node

    def record(self, layer: Volume, scans: Mapping[str, Volume], template_to_world: np.ndarray) -> None:
        """`layer` is one of the maps."""
        to_world = geometry.ijk_to_world(layer)
        assert to_world is not None, "new maps are never under a warp"
        to_map = np.linalg.inv(to_world)
        self._store("template", to_map @ template_to_world)
        for sequence, scan in scans.items():
            for corrected in (True, False):
                transform = scan.GetParentTransformNode() if corrected else corrections.users_transform(scan)
                self._store(
                    _name(sequence, corrected), geometry.transform_points(to_map, geometry.landmarks(scan, transform))
                )

    @property
    def template_to_maps(self) -> np.ndarray:
        """From the template's RAS to the maps' indices."""
        return self._array("template", 4)

    def maps_to_scan(self, sequence: str, scan: Volume) -> np.ndarray:
        """From the maps' indices to a scan's as they were registered, wherever either has been moved since."""
        in_maps, indices, matrix = self._array(_name(sequence, True), 3), geometry.landmark_indices(scan), np.eye(4)
        matrix[:3] = np.linalg.lstsq(np.c_[in_maps, np.ones(len(in_maps))], indices, rcond=None)[0].T
        if geometry.farthest(geometry.transform_points(matrix, in_maps), indices) > _STRAIGHT_VOXELS:
            raise InputError(f"{scan.GetName()} was examined under a warp. Harden it, and compute the maps again.")
        return matrix

    def offset(self, sequence: str, scan: Volume, layer: Volume, corrected: bool) -> float:
        """How many millimetres a scan now lies from where it lay under `layer`, with its correction or without."""
        expected = geometry.world_positions(layer, self._array(_name(sequence, corrected), 3))
        return geometry.farthest(expected, geometry.landmarks(scan, scan.GetParentTransformNode()))

    def _store(self, name: str, values: np.ndarray) -> None:
        self.node.SetParameter(name, " ".join(f"{value:.7f}" for value in values.ravel()))

    def _array(self, name: str, columns: int) -> np.ndarray:
        return np.array(self.node.GetParameter(name).split(), float).reshape(-1, columns)


def _name(sequence: str, corrected: bool) -> str:
    return nodes.as_key("as" if corrected else "raw", sequence)
