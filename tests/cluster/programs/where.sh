#!/bin/sh
# Says where it runs, and then sleeps for as long as its argument says.
echo "on $(hostname) as $(id -un)"
exec sleep "${1:-0}"
