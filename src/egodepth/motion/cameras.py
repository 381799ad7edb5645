"""A camera for footage that came without one, and a notice of where it came from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from egodepth.data.cache import Cache
from egodepth.data.calibration import Calibration, assumed_calibration
from egodepth.data.camera_checks import same_shape
from egodepth.data.footage import Footage
from egodepth.data.images import Images, image_size
from egodepth.data.lens import field_of_view
from egodepth.data.masks import Mask
from egodepth.motion.inspection import Inspection, by_camera
from egodepth.motion.lens_fit import UNKNOWN, LensFit
from egodepth.progress import notice

FILM_DIAGONAL = math.hypot(36, 24)
PLAUSIBLE_MILLIMETRES = (8, 200)
STATED_ERROR = 0.05
"""Of a focal length in metadata, which is rounded and may overlook a crop."""
DETERMINED, ROUGH = 0.1, 0.25
"""Deviations of a measured focal length: one that is used, and one that is used only if it rules out the guess."""
SAME_FOCAL = 0.06
FEWEST_FRAMES = 4
CURE = "Give --camera or --fov for truer depth."


@dataclass(frozen=True)
class Estimate:
    calibration: Calibration
    error: float
    """The focal length's standard deviation, as a share of it. Infinite for a guess."""
    account: str


def calibrate(footages: Sequence[Footage], inspection: Inspection, usable: Mask | None) -> None:
    """Gives one camera's footages a calibration, if they have none."""
    if footages[0].calibration is None:
        found = estimate(footages[0], inspection.lens(usable))
        _settle(footages, found.calibration, f"The camera of {_name(footages)}: {found.account}")


def identify(footages: Sequence[Footage], trained: Sequence[Calibration] = ()) -> None:
    """Fills in missing calibrations: one of the `trained` cameras if nothing speaks against it, else the footage's own.

    A folder of pictures of mixed shapes is left without one.
    """
    unknown = [footage for footage in footages if footage.calibration is None]
    if mixed := [footage for footage in unknown if _mixes_shapes(footage)]:
        notice(f"{_name(mixed)} mixes shapes: assuming the training camera's field of view for each picture. {CURE}")
    for group in by_camera([footage for footage in unknown if footage not in mixed]):
        fit, size, name = UNKNOWN, group[0].size, _name(group)
        if max(map(len, group)) >= FEWEST_FRAMES:
            inspection = Inspection(group, Cache())
            fit = inspection.lens(inspection.usable())
        own = estimate(group[0], fit)
        alike = sorted((each for each in trained if same_shape(each.size, size)), key=lambda each: each.size != size)
        gaps = {each: abs(math.log(each.resized(size).fx / own.calibration.fx)) for each in alike}
        alike = [each for each in alike if gaps[each] < max(SAME_FOCAL, 3 * own.error) and fit.allows(each)]
        if not alike:
            whose = f"{name} is not from the training camera. Its own" if trained else f"The camera of {name}"
            _settle(group, own.calibration, f"{whose}: {own.account}")
        elif math.isfinite(own.error):
            camera = min(alike, key=gaps.__getitem__).resized(size)
            _settle(group, camera, f"{name} fits the training camera, which is used: {_describe(camera)}.")
        else:
            camera = alike[0].resized(size)
            doubt = f"The camera of {name} is undetermined, but its pictures have the training camera's shape"
            _settle(group, camera, f"{doubt}: assuming that one, {_describe(camera)}. If it is another: {CURE}")


def estimate(footage: Footage, fit: LensFit) -> Estimate:
    """The best of a measurement, the file's metadata and a usual field of view."""
    size, millimetres = footage.size, footage.equivalent_focal() or 0
    stated = PLAUSIBLE_MILLIMETRES[0] <= millimetres <= PLAUSIBLE_MILLIMETRES[1]
    guess = millimetres / FILM_DIAGONAL * math.hypot(*size) if stated else assumed_calibration(size).fx
    measured, error = fit.calibration(size), fit.focal_error
    refuted = error < ROUGH and abs(math.log(measured.fx / guess)) > 3 * error
    if refuted or error < (STATED_ERROR if stated else DETERMINED):
        return Estimate(measured, error, f"{_describe(measured)}, measured from its turns to within {2 * error:.0%}.")
    camera = fit.calibration(size, guess)
    origin = f"the {millimetres:g} mm equivalent in its metadata" if stated else "a usual field of view"
    account = f"its focal length is undetermined, as it turns too little. Using {origin}: {_describe(camera)}. {CURE}"
    return Estimate(camera, STATED_ERROR if stated else math.inf, account)


def _settle(footages: Sequence[Footage], camera: Calibration, message: str) -> None:
    notice(message)
    for footage in footages:
        footage.calibration, footage.camera_note = camera, message


def _mixes_shapes(footage: Footage) -> bool:
    return isinstance(footage, Images) and not all(same_shape(image_size(file), footage.size) for file in footage.files)


def _name(footages: Sequence[Footage]) -> str:
    return f"{footages[0].path}" + (f" and {len(footages) - 1} more" if footages[1:] else "")


def _describe(camera: Calibration) -> str:
    lens = "a fisheye" if camera.fisheye else f"k1 {camera.distortion[0]:.2f}" if camera.bends else "no distortion"
    return f"focal length {camera.fx:.0f} px, {field_of_view(camera):.0f} degrees wide, {lens}"
