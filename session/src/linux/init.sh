#!/bin/busybox sh
# The ready guest's first process. What it does becomes part of the cached boot.
# The host's folders will cover /bin.
/bin/busybox ln /bin/busybox /busybox/busybox
/busybox/busybox --install -s /busybox
PATH=/busybox
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir -p /dev/pts /dev/shm /media /mnt /srv /run/lock /run/user/0
mkdir -p /var/cache /var/empty /var/lib /var/local /var/log /var/mail /var/opt /var/spool
chmod 1777 /run/lock
ln -s /run /var/run
ln -s /run/lock /var/lock
mount -t tmpfs tmpfs /dev/shm
mount -t devpts devpts /dev/pts
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
hostname sysemu
for module in /modules/*; do insmod "$module"; done
rm -r /modules
echo 1 > /proc/sys/net/ipv6/conf/eth0/disable_ipv6
# An audit reaches a program through the card even if it listens on loopback.
echo 1 > /proc/sys/net/ipv4/conf/eth0/route_localnet
ip link set lo up
ip address add 10.0.2.15/24 dev eth0
ip link set eth0 up
exec /sbin/sysemu-agent
