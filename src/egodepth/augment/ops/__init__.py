"""Every op by name, and the sets that they come in."""

from egodepth.augment.ops import color, lens, moving, night, thesis_weather, traditional, weather
from egodepth.augment.ops.base import MAGNITUDES, Op
from egodepth.errors import unknown

__all__ = ["MAGNITUDES", "MOVING", "OPS", "OP_SETS", "Op", "op_name"]

# The order of the first three sets is the order of the thesis's policy vectors.
_FAMILIES: dict[str, dict[str, Op]] = {
    "trad-10": {
        "Brightness": traditional.brightness,
        "Color": traditional.color,
        "Invert": traditional.invert,
        "Sharpness": traditional.sharpness,
        "Posterize": traditional.posterize,
        "Solarize": traditional.solarize,
        "Equalize": traditional.equalize,
        "AutoContrast": traditional.autocontrast,
        "Cutout": traditional.cutout,
        "Contrast": traditional.contrast,
    },
    "trad-5": {
        "Blur": traditional.blur,
        "Smooth": traditional.smooth,
        "EdgeEnhance": traditional.edge_enhance,
        "FlipLR": moving.flip_lr,
        "ScaleCrop": moving.scale_crop,
    },
    "weather": {
        "Rain": thesis_weather.rain,
        "Snow": thesis_weather.snow,
        "Fog": thesis_weather.fog,
        "SpeedBlur": thesis_weather.speed_blur,
    },
    "real-weather": {
        "DepthFog": weather.depth_fog,
        "Snowfall": weather.snowfall,
        "RainStreaks": weather.rain_streaks,
        "LensDrops": lens.lens_drops,
        "Night": night.night,
    },
    "report": {
        "ColorShift": color.color_shift,
        "Noise": color.noise,
        "FlipLR": moving.flip_lr,
        "FlipUD": moving.flip_ud,
        "Rotate": moving.rotate,
    },
    "stock": {
        "Stretch": moving.stretch,
        "Zoom": moving.zoom,
        "GeoNetColor": color.geonet_color,
        "ColorJitter": color.color_jitter,
    },
}

OPS: dict[str, Op] = {name: op for family in _FAMILIES.values() for name, op in family.items()}
MOVING = frozenset(name for name, op in OPS.items() if op.__module__ == moving.__name__)
"""The ops that show another view of the scene, where the others damage the picture."""

OP_SETS: dict[str, tuple[str, ...]] = {name: tuple(family) for name, family in _FAMILIES.items()}
OP_SETS |= {
    "10aug": OP_SETS["trad-10"],
    "10augw": OP_SETS["trad-10"] + OP_SETS["weather"],
    "15aug": OP_SETS["trad-10"] + OP_SETS["trad-5"],
    "thesis": OP_SETS["trad-10"] + OP_SETS["trad-5"] + OP_SETS["weather"],
}


def op_name(name: str) -> str:
    """An op's own spelling of its name, which may be given in any letter case."""
    for known in OPS:
        if known.lower() == name.lower():
            return known
    raise unknown("op", name, OPS)
