"""The repositories that a machine could be given: NVIDIA's two, and the distribution's non-free one."""

from gpufix.distros import find_family
from gpufix.distros.family import CONTAINER_TOOLKIT, NVIDIA
from gpufix.knowledge import vendor
from gpufix.model.transactions import Key, Repository
from gpufix.planner.context import Context

_CONTAINER_URL = "https://nvidia.github.io/libnvidia-container"
_CONTAINER_FINGERPRINT = "C95B321B61E88C1809C4F759DDCAE044F796ECB0"  # as the public projects that pin it have it


def _published(context: Context) -> vendor.NvidiaRepository | None:
    family = find_family(context.snapshot)
    if family is None:
        return None
    platform = context.snapshot.platform
    return vendor.repository_for(family.nvidia_directory(platform), platform.arch)


def _has_nvidias(context: Context) -> bool:
    """What a local installer unpacks holds one toolkit, and no cuDNN."""
    for source in context.snapshot.packages.sources:
        is_local_installer = source.url.rstrip("/").endswith("-local")
        if source.is_nvidia and not is_local_installer:
            return True
    return False


def _has_moved(context: Context, path: str, url: str) -> bool:
    """Whether the recipe names another mirror than our own file does."""
    if not context.wanted.nvidia.url:
        return False
    sources = context.snapshot.packages.sources
    return any(source.file == path and source.url != url for source in sources)


def nvidia_key(context: Context, path: str, url: str) -> Key | None:
    published = _published(context)
    if published is None:
        return None
    mirror = context.wanted.nvidia
    fingerprint = mirror.fingerprint or published.fingerprint
    if not fingerprint:
        return None
    return Key(path, fingerprint, f"{url.rstrip('/')}/{published.key}", mirror.key)


def nvidia_repository(context: Context) -> Repository | None:
    """None where it is configured already, since a second entry with another key would break apt altogether."""
    family = find_family(context.snapshot)
    published = _published(context)
    if family is None or published is None:
        return None
    base = context.wanted.nvidia.url or vendor.REPOSITORY_URL
    url = f"{base}/{published.folder}/"
    path = family.repository_file.format(NVIDIA)
    if _has_nvidias(context) and not _has_moved(context, path, url):
        return None
    key = nvidia_key(context, family.key_file.format(NVIDIA), url)
    if key is None:
        return None
    return Repository(NVIDIA, path, family.cuda_entry(url, key.path), key)


def why_no_nvidia_repository(context: Context) -> str | None:
    if _has_nvidias(context):
        return None
    published = _published(context)
    if published is None:
        platform = context.snapshot.platform
        system = f"{platform.distro} {platform.release} on {platform.arch}"
        return f"NVIDIA has no repository for {system} that gpufix knows of"
    if nvidia_repository(context) is None:
        return (
            "The fingerprint of NVIDIA's key for this release is not known. "
            f"Fetch {vendor.REPOSITORY_URL}/{published.folder}/{published.key}, read it with `gpg --show-keys`, "
            "and set repositories.nvidia.fingerprint in the recipe to its 40 digits"
        )
    return None


def non_free_repository(context: Context) -> Repository | None:
    family = find_family(context.snapshot)
    if family is None:
        return None
    return family.non_free_repository(context.snapshot)


def container_toolkit_repository(context: Context) -> Repository | None:
    """None where it is configured already."""
    family = find_family(context.snapshot)
    if family is None:
        return None
    mirror = context.wanted.container_toolkit
    url = mirror.url or _CONTAINER_URL
    for source in context.snapshot.packages.sources:
        if url in source.url or "/libnvidia-container" in source.url:
            return None
    key = Key(
        path=family.key_file.format(CONTAINER_TOOLKIT),
        fingerprint=mirror.fingerprint or _CONTAINER_FINGERPRINT,
        url=f"{url}/gpgkey",
        text=mirror.key,
    )
    path = family.repository_file.format(CONTAINER_TOOLKIT)
    return Repository(CONTAINER_TOOLKIT, path, family.container_toolkit_entry(url, key.path), key)
