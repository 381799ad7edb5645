import numpy as np
import pytest
from PIL import Image

from egodepth.data.street import Street

SIZE = (320, 96)


@pytest.fixture(scope="session")
def drive(tmp_path_factory):
    """Frames to train on, 80 degrees wide."""
    return Street(SIZE, frames=20, step=1.0).write_frames(tmp_path_factory.mktemp("footage") / "drive")


@pytest.fixture(scope="session")
def kitti(tmp_path_factory):
    """Another street in KITTI's layouts: test.txt lists two frames with scans, and sequences/09 has true poses."""
    root, street = tmp_path_factory.mktemp("kitti"), Street(SIZE, frames=7, seed=5, step=1.0)
    raw, sequence, matrix = root / "day/drive_sync", root / "sequences/09", street.calibration.matrix()
    for folder in (raw / "image_02/data", raw / "velodyne_points/data", root / "poses"):
        folder.mkdir(parents=True)
    projection = " ".join(map(str, np.c_[matrix, np.zeros(3)].ravel()))
    (root / "day/calib_cam_to_cam.txt").write_text(
        f"S_rect_02: 320 96\nR_rect_00: 1 0 0 0 1 0 0 0 1\nP_rect_02: {projection}\n"
    )
    (root / "day/calib_velo_to_cam.txt").write_text("R: 0 -1 0 0 0 -1 1 0 0\nT: 0 0 0\n")
    for number in (0, 6):
        rgb, depth = street.render(number)
        Image.fromarray(rgb).save(raw / f"image_02/data/{number:010d}.png")
        rows, columns = np.nonzero(depth < 70)
        x, y, z = np.linalg.inv(matrix) @ np.stack([columns + 1, rows + 1, np.ones_like(rows)]) * depth[rows, columns]
        np.stack([z, -x, -y, 0 * z], 1).astype(np.float32).tofile(raw / f"velodyne_points/data/{number:010d}.bin")
    (root / "test.txt").write_text("day/drive_sync 0 l\nday/drive_sync 6 l\n")
    street.write_frames(sequence / "image_2")
    (sequence / "calib.txt").write_text(f"P2: {projection}\n")
    np.savetxt(root / "poses/09.txt", street.world_from_camera[:, :3].reshape(-1, 12))
    return root
