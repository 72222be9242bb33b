#!/bin/bash
# Runs a script as if on a machine of its own, with the users `owner` and `scraper`.
# Usage, inside new mount and pid namespaces: private_machine.sh SCRATCH SCRIPT [FOLDER...]
# Every user can reach each FOLDER, though it may lie in a closed one such as root's home.
set -euo pipefail
[ $$ = 1 ] || { echo "refusing to run outside a namespace" >&2; exit 1; }
scratch=$1 script=$2
shift 2

mount -t tmpfs -o mode=755 tmpfs "$scratch"
cp -a /etc "$scratch/etc"
mount --bind "$scratch/etc" /etc
for folder in /etc/cron.d /var/log /var/spool/cron /run; do
    mount -t tmpfs -o mode=755 tmpfs "$folder"
done
mount -t tmpfs tmpfs /dev/shm
mkdir /var/spool/cron/crontabs
: > /etc/crontab

id=61000
for user in owner scraper; do
    id=$((id + 1))
    sed -i "/^$user:/d" /etc/passwd /etc/shadow /etc/group
    echo "$user:x:$id:$id::/:/bin/sh" >> /etc/passwd
    echo "$user:*:20000:0:99999:7:::" >> /etc/shadow
    echo "$user:x:$id:" >> /etc/group
done

for folder in "$@"; do
    mkdir -p "$scratch/kept$folder"
    mount --bind "$folder" "$scratch/kept$folder"
done
for folder in "$@"; do
    above=
    IFS=/ read -ra steps <<< "$(dirname "${folder#/}")"
    for step in "${steps[@]}"; do
        above=$above/$step
        if [ -d "$above" ] && [ -z "$(find "$above" -maxdepth 0 -perm -o=x)" ]; then
            mount -t tmpfs -o mode=755 tmpfs "$above"
        fi
    done
    mkdir -p "$folder"
    mount --bind "$scratch/kept$folder" "$folder"
done

cd /
bash -euo pipefail -c "$script"
