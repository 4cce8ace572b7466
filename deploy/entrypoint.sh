#!/bin/sh
# `fleetns` in the image. Process 1 inherits the helpers of a git that timed out, and has to reap them.
if [ $$ -eq 1 ]; then
    exec tini -- /opt/fleetns/bin/fleetns "$@"
fi
exec /opt/fleetns/bin/fleetns "$@"
