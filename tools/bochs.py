"""Runs a shell script under Linux on a CPU that Bochs emulates. QEMU has no AVX-512."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

KERNEL = Path(__file__).parent.parent / ".deps" / "vmlinuz"
HEADS, SECTORS, CYLINDERS = 16, 63, 1000
# Bochs 2.7 describes these features wrongly, so that Linux would hang or turn AVX off.
FAULTY_FEATURES = "xsaves,xsavec,fsrm,aperfmperf,pku"

SETTINGS = """
megs: 2048
cpu: model={cpu}, ips=200000000, reset_on_triple_fault=0
ata0-master: type=disk, path=disk, mode=flat
boot: disk
com1: enabled=1, mode=file, dev=console
com2: enabled=1, mode=file, dev=printed
display_library: term
log: /dev/null
panic: action=fatal
sound: driver=dummy
speaker: enabled=0
"""

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /proc /dev; mount -t proc proc /proc; mount -t devtmpfs dev /dev
sh /script >/dev/ttyS1 2>&1
poweroff -f
"""


def misreads(code: Path) -> bool:
    """Bochs doubles the one-byte offset of an EVEX `vpinsrb`, and shifts a mask by 15 to 0."""
    listing = subprocess.run(["objdump", "-dw", code], capture_output=True, text=True, check=True).stdout
    return re.search(r"\t62 .. .. .. 20 [4-7].*\tvpinsrb|\tkshiftrw \$0xf,", listing) is not None


def install(program: Path, root: Path) -> None:
    """Puts it in the guest's /bin, and its shared libraries where they are here."""
    listing = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    files = {Path(word): root / word[1:] for word in listing.split() if word.startswith("/")}
    for source, copy in {**files, program: root / "bin" / program.name}.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)


def write_disk(root: Path, work: Path) -> None:
    names = "".join(f"{path.relative_to(root)}\0" for path in root.rglob("*")).encode()
    archive = ["cpio", "--create", "--null", "--quiet", "--format=newc", "-O", str(work / "initrd")]
    subprocess.run(archive, input=names, cwd=root, check=True)
    (work / "syslinux.cfg").write_text(
        "default /vmlinuz initrd=/initrd console=ttyS0,115200 quiet panic=-1 reboot=triple mitigations=off "
        f"cryptomgr.notests clearcpuid={FAULTY_FEATURES}\n"
    )
    with (work / "disk").open("wb") as disk:
        disk.truncate(CYLINDERS * HEADS * SECTORS * 512)
    for command in (
        ["mformat", "-i", "disk", "-t", str(CYLINDERS), "-h", str(HEADS), "-s", str(SECTORS), "::"],
        ["syslinux", "disk"],
        ["mcopy", "-i", "disk", str(KERNEL), "initrd", "syslinux.cfg", "::"],
    ):
        subprocess.run(command, cwd=work, check=True)


def run(cpu: str, root: Path, script: str, seconds: float) -> str:
    """What the script prints. `root` becomes the guest's file system, and may hold about 450 MB."""
    install(Path("/bin/busybox"), root)
    (root / "script").write_text(script)
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        write_disk(root, work)
        (work / "settings").write_text(SETTINGS.format(cpu=cpu))
        # Debian's build starts in its debugger, where "c" continues. Its status is 1 even after a power-off.
        bochs = ["env", "TERM=dumb", "bochs-bin", "-q", "-f", "settings"]
        log = subprocess.run(bochs, input=b"c\n", cwd=work, capture_output=True, timeout=seconds).stderr
        if not (work / "printed").exists():
            raise RuntimeError(f"the emulated machine printed nothing:\n{log.decode(errors='replace')}")
        return (work / "printed").read_text(errors="replace")
