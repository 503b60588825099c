"""What `jaxirt info` shows. It has to work when JAX does not, so JAX is imported late."""

import logging
import os
import platform
import re
from contextlib import suppress
from importlib import metadata
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from . import __version__
lazy from .numerics.devices import host_bytes, host_threads
lazy from .runtime import cache_folder, keep_compiled_code

_ROOT = Path("/")
_PACKAGES = ("jax", "jaxlib", "numpy", "scipy", "pandas", "blackjax")
_PLUGINS = tuple(f"jax-cuda{major}-{part}" for major in (12, 13) for part in ("plugin", "pjrt"))
_SETTINGS = ("JAX_PLATFORMS", "JAX_PLATFORM_NAME", "CUDA_VISIBLE_DEVICES", "XLA_FLAGS")
_DEVICE_FILES = ("dev/nvidia0", "dev/nvidiactl", "dev/dxg")  # with none of them, JAX skips CUDA and says nothing
_NVIDIA, _DISPLAY = "0x10de", "0x03"  # a PCI vendor and class


def described() -> tuple[str, bool]:
    """The text, and whether JAX started."""
    versions, (devices, errors) = _versions(), _started()
    rows = [("jaxirt", __version__), ("Python", f"{platform.python_version()} on {platform.platform()}")]
    rows += (dict.fromkeys(_PACKAGES, "not installed") | versions).items()
    rows += [("Setting", f"{name}={os.environ[name]}") for name in _SETTINGS if name in os.environ]
    if devices:
        keep_compiled_code()
        rows += [("Compiled code", str(cache_folder() or "not kept"))]
        rows += [(f"Device {device.id}", _device(device)) for device in devices]
    else:
        rows += [
            ("Devices", "none, since " + ("JAX did not start" if errors else "JAX_PLATFORMS names none that is here"))
        ]
    if all(device.platform == "cpu" for device in devices):
        rows += [("No GPU in use", reason) for reason in _reasons(versions, bool(errors))]
    rows += [("Mismatch", text) for text in _mismatches(versions)] + [("JAX says", error) for error in errors]
    width = max(len(name) for name, _ in rows)
    return "\n".join(f"{name:{width}}  {value}" for name, value in rows), bool(devices)


def _versions() -> dict[str, str]:
    found = {}
    for name in _PACKAGES + _PLUGINS:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def _started() -> tuple[list[Any], list[str]]:
    """JAX's devices, and its errors. A backend raises its own, but those of a plugin that cannot load are logged."""
    logger, log, devices, raised = logging.getLogger("jax"), BufferingHandler(10_000), [], []
    logger.addHandler(log)
    try:
        import jax

        devices = jax.local_devices()
    except Exception as error:
        raised.append(error)
    finally:
        logger.removeHandler(log)
    errors = [record.exc_info[1] for record in log.buffer if record.exc_info] + raised
    return devices, [text for error in errors if (text := " ".join(str(error).split()))]


def _device(device: Any) -> str:
    if device.platform == "cpu":
        return f"cpu, {host_threads()} threads, {host_bytes() / 2**30:,.1f} GB of memory"
    limit = (device.memory_stats() or {}).get("bytes_limit")
    return device.device_kind + (f", {limit / 2**30:,.1f} GB of memory for JAX" if limit else "")


def _reasons(versions: dict[str, str], failed: bool) -> list[str]:
    """All that stands between JAX and an NVIDIA GPU."""
    if platform.system() != "Linux":
        return ["JAX runs on NVIDIA GPUs only under Linux or WSL 2."]
    reasons, contained = [], _exists(".dockerenv", "run/.containerenv")
    if not _exists(*_DEVICE_FILES):
        if not _on_the_bus():
            return [
                "No NVIDIA GPU was found." + " If the host has one, start the container with --gpus all." * contained
            ]
        reasons.append(
            "The host has an NVIDIA GPU, but this container was not given it. Start it with --gpus all."
            if contained
            else "There is an NVIDIA GPU, but no device file for it. Install or load its driver; nvidia-smi must work."
        )
    if not versions.keys() & _PLUGINS:
        reasons.append("JAX's CUDA plugin is not installed. Install jaxirt's cuda extra.")
    for name in ("JAX_PLATFORMS", "JAX_PLATFORM_NAME"):
        if (value := os.environ.get(name)) and value.split(",")[0].lower() not in ("cuda", "gpu"):
            reasons.append(f"{name}={value} puts another platform first. Unset it.")
    if (value := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None and re.match(r"\s*(-|$|NoDevFiles)", value):
        reasons.append(f"CUDA_VISIBLE_DEVICES={value} hides every GPU. Unset it, or ask your scheduler for one.")
    if reasons:
        return reasons
    if failed or _mismatches(versions):
        return ["CUDA did not start, for the reason below."]
    return ["CUDA did not start, and JAX gives no reason. Run again with TF_CPP_MIN_LOG_LEVEL=0."]


def _mismatches(versions: dict[str, str]) -> list[str]:
    """JAX compares the leading numbers. It may still list the GPU, but without the plugin's linear algebra."""

    def numbers(name: str) -> str:
        return re.split(r"\.?[^\d.]", versions.get(name, ""))[0]

    return [
        f"{name} {versions[name]} does not match jaxlib. Install {name}=={numbers('jaxlib')}."
        for name in _PLUGINS
        if name in versions and "jaxlib" in versions and numbers(name) != numbers("jaxlib")
    ]


def _exists(*names: str) -> bool:
    return any(os.path.exists(_ROOT / name) for name in names)


def _on_the_bus() -> bool:
    """Whether the machine has an NVIDIA GPU, which shows here with no driver, and from inside a container."""
    for folder in _ROOT.glob("sys/bus/pci/devices/*"):
        with suppress(OSError):
            if (folder / "vendor").read_text().startswith(_NVIDIA) and (folder / "class").read_text()[:4] == _DISPLAY:
                return True
    return False
