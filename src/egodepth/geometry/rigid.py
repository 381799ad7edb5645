"""Batches of rigid motions."""

from dataclasses import dataclass
from typing import Any, overload

import torch
from jaxtyping import Float
from torch import Tensor

from egodepth.geometry.camera import constant


@dataclass(frozen=True)
class Rigid:
    """x -> rotation @ x + translation. Name one for its direction: `c_from_b @ b_from_a` is `c_from_a`."""

    rotation: Float[Tensor, "*b 3 3"]
    translation: Float[Tensor, "*b 3"]

    @staticmethod
    def from_matrix(matrix: Float[Tensor, "*b rows 4"]) -> Rigid:
        return Rigid(matrix[..., :3, :3], matrix[..., :3, 3])

    @staticmethod
    def from_axis_angle(vector: Float[Tensor, "*b 3"], translation: Float[Tensor, "*b 3"]) -> Rigid:
        """Rodrigues' formula, in a form whose value and gradient are right at zero."""
        eye = torch.eye(3, dtype=vector.dtype, device=vector.device)
        cross = torch.linalg.cross(eye.expand(*vector.shape, 3), vector[..., None, :].expand(*vector.shape, 3))
        angle = (vector.square().sum(-1) + 1e-12).sqrt()[..., None, None]
        rotation = eye + angle.sin() / angle * cross + 2 * ((angle / 2).sin() / angle).square() * (cross @ cross)
        return Rigid(rotation, translation)

    @staticmethod
    def from_euler(angles: Float[Tensor, "*b 3"], translation: Float[Tensor, "*b 3"]) -> Rigid:
        """The rotation Rx @ Ry @ Rz, from angles in that order."""
        x, y, z = Rigid.from_axis_angle(torch.diag_embed(angles), translation).rotation.unbind(-3)
        return Rigid(x @ y @ z, translation)

    def matrix(self) -> Float[Tensor, "*b 4 4"]:
        top = torch.cat([self.rotation, self.translation[..., None]], -1)
        return torch.cat([top, constant(top, 0, 0, 0, 1).expand(*top.shape[:-2], 1, 4)], -2)

    def inverse(self) -> Rigid:
        return Rigid(self.rotation.mT, -(self.rotation.mT @ self.translation[..., None])[..., 0])

    def __getitem__(self, index: Any) -> Rigid:
        """Indexes the batch dimensions, from the left."""
        return Rigid(self.rotation[index], self.translation[index])

    def to(self, device: torch.device) -> Rigid:
        return Rigid(self.rotation.to(device), self.translation.to(device))

    @overload
    def __matmul__(self, other: Rigid) -> Rigid: ...
    @overload
    def __matmul__(self, other: Float[Tensor, "*b 3 h w"]) -> Float[Tensor, "*b 3 h w"]: ...
    def __matmul__(self, other: Rigid | Tensor) -> Rigid | Tensor:
        """Composes with another motion, or moves a map of points."""
        if isinstance(other, Rigid):
            moved = (self.rotation @ other.translation[..., None])[..., 0]
            return Rigid(self.rotation @ other.rotation, moved + self.translation)
        return (self.rotation @ other.flatten(-2) + self.translation[..., None]).unflatten(-1, other.shape[-2:])
