#!/usr/bin/env bash
# Gradescope runs this once, as root, to build the image.
set -euo pipefail
umask 022

root="${COLLATELAB_ROOT:-}"  # set only to try these scripts under another folder
source="$root/autograder/source"
home="$root/opt/collatelab"
mkdir -p "$home"

# Ubuntu's own Python may be too old, and pip's torch is a CUDA build of several gigabytes.
# So Ubuntu's Python only fetches conda's installer, which brings both from conda-forge.
if [ ! -x "$home/env/bin/python" ]; then
    if ! python3 -c 'import ensurepip, venv' 2>/dev/null; then
        apt-get update
        DEBIAN_FRONTEND=noninteractive apt-get install -y python3 python3-venv ca-certificates
    fi
    work="$(mktemp -d "$home/setup.XXXXXX")"
    trap 'rm -rf "$work"' EXIT
    python3 -m venv "$work/venv"
    "$work/venv/bin/python" -m pip install --quiet --no-cache-dir 'py-rattler>=0.30,<0.31'
    "$work/venv/bin/python" "$source/make_environment.py" \
        "$source/conda-packages.txt" "$home/env" "$work/cache"
    # Students' processes cannot write bytecode, and would compile torch for every submission.
    "$home/env/bin/python" -m compileall -qq -j 0 "$home/env/lib" || true
fi

rm -rf "$home/packages"
cp -R "$source/packages" "$home/packages"
"$home/env/bin/python" -m compileall -q "$home/packages"
chown -R "$(id -u):$(id -g)" "$home/packages"
chmod -R u=rwX,go=rX "$home/packages"
chmod 700 "$home/packages/collatelab_key" "$root/autograder"

# Fail now, in the build's log, rather than on the first submission.
PYTHONPATH="$home/packages" "$home/env/bin/python" -P -c \
    'import torch, torchvision, collatelab.grading.grader, collatelab.classroom.gradescope.run'
echo "Collate Lab's autograder is ready."
