"""Empty Debian packages for a lab host's own repositories."""

BUILD = r"""
build() {  # directory, name, version, further fields, architecture
    mkdir -p /tmp/build/DEBIAN "$1"
    printf 'Package: %s\nVersion: %s\nArchitecture: %s\nMaintainer: lab\nDescription: lab\n%b' \
        "$2" "$3" "${5:-all}" "$4" >/tmp/build/DEBIAN/control
    dpkg-deb -b /tmp/build "$1" >/dev/null
}
"""
