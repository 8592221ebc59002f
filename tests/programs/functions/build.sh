#!/bin/sh
# Builds main.c in the working folder in every way that a function can reach it, and prints the programs' names.
set -e
source=$(dirname "$0")
for bits in 32 64; do
    for kind in plain indirect; do
        cc="gcc -m$bits -O2 -g" library="$PWD/lib$kind$bits.so"
        [ $kind = plain ] || cc="$cc -DINDIRECT"
        $cc -shared -fPIC "$source/library.c" -o "$library"
        $cc "$source/main.c" "$source/library.c" -Wl,-z,now -o "own-$kind$bits"
        $cc "$source/main.c" "$library" -Wl,-z,now -o "lib-$kind$bits"
        $cc "$source/main.c" -DLOADED="\"$library\"" -Wl,-z,now -o "dl-$kind$bits"
        printf '%s\n' "own-$kind$bits" "lib-$kind$bits" "dl-$kind$bits"
    done
done
