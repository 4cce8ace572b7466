#!/usr/bin/env bash
# Builds the image and runs fleetns in it.
#
#   IMAGE   the image's name (default: fleetns:dev)
#   ENGINE  docker, podman or buildah (default: the first of them that works)
#   BASE    a Debian 12 image to build on (default: the Dockerfile's; for buildah, one made by debootstrap)
set -euo pipefail
cd "$(dirname "$0")/.."

image=${IMAGE:-fleetns:dev}
cache=${XDG_CACHE_HOME:-$HOME/.cache}/fleetns
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
options=(--tag "$image")

fail() {
    echo "error: $*" >&2
    exit 2
}

find_engine() {
    for candidate in docker podman; do
        if "$candidate" info >/dev/null 2>&1; then
            echo "$candidate"
            return
        fi
    done
    command -v buildah >/dev/null || fail "no container engine works here. Start Docker, or install podman or buildah."
    echo buildah
}

pip_setting() {
    "${PYTHON:-python3}" -m pip config get "global.$1" 2>/dev/null || true
}

# As build secrets, which no layer keeps: an index's address may hold a password.
lend_pip_settings() {
    local index=${PIP_INDEX_URL:-$(pip_setting index-url)} authority=${PIP_CERT:-$(pip_setting cert)}
    echo "[global]" >"$scratch/pip.conf"
    options+=(--secret "id=pip.conf,src=$scratch/pip.conf")
    if [[ $index ]]; then
        echo "index-url = $index" >>"$scratch/pip.conf"
    fi
    if [[ $authority ]]; then
        echo "cert = /run/secrets/pip-ca.crt" >>"$scratch/pip.conf"
        options+=(--secret "id=pip-ca.crt,src=$authority")
    fi
}

# vfs and chroot work inside a container too. The store is throwaway, so the result is an archive.
buildah() {
    BUILDAH_ISOLATION=chroot command buildah --storage-driver vfs --root "$scratch/store" --runroot "$scratch/run" "$@"
}

make_base() {
    local archive=$cache/bookworm-$(date +%Y-%m).tar root=$scratch/base container
    if [[ ! -f $archive ]]; then
        [[ $EUID -eq 0 ]] && command -v debootstrap >/dev/null ||
            fail "making a base image needs root and debootstrap. Or set BASE to a Debian 12 image."
        echo "Making a Debian base with debootstrap"
        debootstrap --variant=minbase bookworm "$root" >"$scratch/log" 2>&1 || fail "debootstrap: $(tail -n 5 "$scratch/log")"
        printf 'path-exclude=/usr/share/%s/*\n' doc info locale man >"$root/etc/dpkg/dpkg.cfg.d/slim"
        echo 'path-include=/usr/share/doc/*/copyright' >>"$root/etc/dpkg/dpkg.cfg.d/slim"
        find "$root"/usr/share/{doc,info,locale,man} "$root"/var/{cache/apt,lib/apt/lists} ! -type d ! -name copyright -delete
        rm -f "$root"/etc/{hostname,resolv.conf} "$root/var/log/bootstrap.log"
        mkdir -p "$cache"
        tar --create --file "$archive.part" --directory "$root" --exclude './dev/*' .
        mv "$archive.part" "$archive"
    fi
    container=$(buildah from scratch)
    buildah add --quiet "$container" "$archive" /
    buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
    buildah commit --quiet --rm "$container" fleetns-base >/dev/null
    options+=(--pull-never --build-arg BASE=fleetns-base)
}

run_as() {
    local user=$1
    shift
    echo "\$ fleetns $*    # as uid $user"
    if [[ $engine == buildah ]]; then
        buildah run --user "$user:$user" "$built" -- fleetns "$@"
    else
        "$engine" run --rm --read-only --tmpfs /tmp --network none --cap-drop ALL --user "$user:$user" "$image" "$@"
    fi
}

engine=${ENGINE:-$(find_engine)}
lend_pip_settings
if [[ ${BASE:-} ]]; then
    options+=(--build-arg "BASE=$BASE")
elif [[ $engine == buildah ]]; then
    make_base
fi
"$engine" build "${options[@]}" .
if [[ $engine == buildah ]]; then
    built=$(buildah from --pull-never "$image")
fi

run_as 10001 --version
run_as 1000 render /usr/share/fleetns/bundles # Fleet's pod runs as 1000

if [[ $engine == buildah ]]; then
    mkdir -p build
    rm -f build/fleetns.tar
    buildah push --quiet "$image" "docker-archive:build/fleetns.tar:$image"
    echo "Built $image, $(buildah images --format '{{.Size}}' "$image"), as build/fleetns.tar for \`docker load\` or skopeo."
else
    echo "Built $image, $(($("$engine" image inspect --format '{{.Size}}' "$image") / 1000000)) MB."
fi
