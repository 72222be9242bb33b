"""Finds Chromium and says how to start it, without the cost of importing Playwright."""

import shutil
from importlib.util import find_spec

from bylgja.config.workspace import Workspace
from bylgja.model.errors import BylgjaError, MissingExtraError

_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
_PASSED_ON = ("PATH", "HOME", "TMPDIR", "LANG", "TZ", "LD_LIBRARY_PATH", "XDG_RUNTIME_DIR")
_USUAL_PATH = "/usr/local/bin:/usr/bin:/bin:/snap/bin"
_FEATURES_OFF = (
    # Chromium heeds only the last such list, so this one repeats what Playwright relies on.
    "HttpsUpgrades",
    "HttpsFirstBalancedModeAutoEnable",
    "AvoidUnnecessaryBeforeUnloadCheckSync",
    "DestroyProfileOnBrowserClose",
    "PaintHolding",
    "OptimizationHints",
    "MediaRouter",
    "LensOverlay",
    "ThirdPartyStoragePartitioning",
    "AvoidCorsURLLoaderRestartOnRedirect",
    "NetworkTimeServiceQuerying",
    "AimEnabled",
    "PreconnectToSearch",
    # These start processes for a toolbar that nobody sees, or anew for every page.
    "InitialWebUI",
    "WebUIOmniboxPopup",
    "WebUIOmniboxAimPopup",
    "SpareRendererForSitePerProcess",
    "ProactivelySwapBrowsingInstance",
    "BackForwardCache",
    "RenderDocument",
)

# Chromium gets no network of its own. Every request is caught and answered through our transport,
# so what cannot be caught (sockets, prefetching, calls home) goes nowhere.
FLAGS = (
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--blink-settings=imagesEnabled=false",
    f"--disable-features={','.join(_FEATURES_OFF)}",
)


def find_chromium(workspace: Workspace) -> str:
    """Raises BylgjaError if it or Playwright is missing."""
    if find_spec("playwright") is None:
        raise MissingExtraError("browser", "Rendering a page")
    path = f"{workspace.setting('PATH') or _USUAL_PATH}:{_USUAL_PATH}"
    if named := workspace.setting("BYLGJA_BROWSER"):
        found = shutil.which(workspace.home / named if "/" in named else named, path=path)
        if not found:
            raise BylgjaError(f"BYLGJA_BROWSER is {named!r}, which is no program; name Chromium")
        return str(found)
    for name in _NAMES:
        if found := shutil.which(name, path=path):
            return found
    raise BylgjaError(
        "Rendering a page needs Chromium, and there is none on PATH. Install it "
        "(apt install chromium), or set BYLGJA_BROWSER to its path"
    )


def environment(workspace: Workspace) -> dict[str, str]:
    """What the browser needs, and none of the workspace's secrets."""
    variables = {name: value for name in _PASSED_ON if (value := workspace.setting(name))}
    return {"PATH": _USUAL_PATH, **variables}
