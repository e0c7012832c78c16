#!/usr/bin/env bash
# Builds the kernels for a processor that this machine may lack, and runs the tests of their SIMD paths in an emulator.
# Usage: scripts/emulate.sh arm64|avx512 PYTHON, on Debian for x86-64. docs/kernels.md lists the packages it needs.
set -euo pipefail
cd "$(dirname "$0")/.."

target=$1
python=$2
work=$PWD/build/$target
root=$work/root  # a Debian for the emulated machine, with the project in /textnn
tests=(-m pytest -q --color=no --tb=short -p no:cacheprovider --confcutdir tests/runtime tests/runtime/test_simd_paths.py)

# Arguments: Debian's name for the architecture, pip's name for it, and Debian's packages beside Python.
install_system() {
  [ -e "$work/installed" ] && return
  rm -rf "$work" && mkdir -p "$work"
  mmdebstrap --quiet --variant=extract --architectures="$1" --include="python3,libpython3-dev,libstdc++6,$3" \
    bookworm "$root"
  "$python" -m pip install --quiet --target "$root/packages" --python-version 3.11 --only-binary :all: \
    --platform "manylinux_2_28_$2" --platform "manylinux2014_$2" \
    filelock numpy pydantic pytest pyyaml regex safetensors xxhash
  "$python" -m compileall -qq --invalidation-mode unchecked-hash "$root/usr/lib/python3.11"  # an emulator is slow at it
  touch "$work/installed"
}

# The argument is the compiler's prefix.
install_project() {
  rm -rf "$root/textnn"
  TEXTNN_REQUIRE_KERNELS=1 SETUPTOOLS_EXT_SUFFIX=.so CC="$1-gcc" CXX="$1-g++" \
    LDSHARED="$1-gcc -shared" LDCXXSHARED="$1-g++ -shared" \
    CPPFLAGS="-I$root/usr/include/python3.11 -idirafter $root/usr/include" \
    "$python" setup.py --quiet build --build-base "$work/objects" --build-lib "$root/textnn"
  cp -r --parents pyproject.toml tests/runtime tests/runs/format_[0-9] "$root/textnn"
}

# QEMU runs the one program.
test_arm64() {
  install_system arm64 aarch64 zlib1g
  install_project aarch64-linux-gnu
  cd "$root/textnn"
  TEXTNN_EMULATED=neon PYTHONPATH=$root/packages qemu-aarch64 -L "$root" "$root/usr/bin/python3.11" "${tests[@]}"
}

# QEMU has no AVX-512, so Bochs boots a whole machine from a CD, and the tests write to its serial port.
test_avx512() {
  install_system amd64 x86_64 busybox-static,linux-image-cloud-amd64
  install_project x86_64-linux-gnu
  cat >"$root/init" <<END
#!/bin/busybox sh
/bin/busybox mount -t devtmpfs none /dev
cd /textnn
export NPY_DISABLE_CPU_FEATURES=X86_V4  # NumPy sorts with an instruction that Bochs 2.7 refuses
TEXTNN_EMULATED=avx512 PYTHONPATH=/packages /usr/bin/python3.11 ${tests[*]} -k "avx512 or fastest"
echo "exit status \$?"
/bin/busybox sleep 1
/bin/busybox poweroff -f
END
  chmod +x "$root/init"
  cd "$work" && mkdir -p cd
  cp "$root"/boot/vmlinuz-* cd/linux
  cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 cd
  (cd "$root" && find . \( -name modules -o -name share -o -name boot -o -name '*.a' \) -prune -o -print |
    cpio --quiet --create --format newc) >cd/initrd
  # The compacted XSAVE formats are off, since Linux drops AVX if an emulator misreports their sizes.
  echo "DEFAULT linux initrd=initrd console=ttyS0,115200 quiet mitigations=off clearcpuid=xsaves,xsavec" >cd/isolinux.cfg
  xorriso -as mkisofs -quiet -o cd.iso -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table cd
  echo continue >commands
  TERM=dumb timeout 3600 bochs -q -f /dev/null -rc commands "display_library: term" "megs: 1024" "boot: cdrom" \
    "cpu: model=corei7_skylake_x, ips=200000000" "ata0-master: type=cdrom, path=cd.iso, status=inserted" \
    "com1: enabled=1, mode=file, dev=serial.log" "sound: driver=dummy" "panic: action=fatal" </dev/null >bochs.log 2>&1 ||
    true  # it takes being switched off for a panic
  cat serial.log
  grep --quiet "^exit status 0" serial.log
}

"test_$target"
