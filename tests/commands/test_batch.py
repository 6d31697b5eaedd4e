import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import naive
import pytest
from numpy.testing import assert_array_equal
from PIL import Image


def test_a_folder_is_mirrored(run, save, files):
    pixels = {
        "a.png": save("in/a.png"),
        "x y/é/b.c.png": save("in/x y/é/b.c.BMP"),
        "bare.png": save("in/bare", kind="PNG"),
    }
    result = run("batch", "in", "-o", "out", "--pool", "diff", "--reduce", "max-max", "--jobs", 3)
    assert (result.stdout, result.stderr) == ("", "3 done, 0 skipped, 0 failed\n")
    assert sorted(files("out")) == sorted(pixels)
    for name, image in pixels.items():
        assert_array_equal(Image.open(f"out/{name}"), naive.encode(image, "diff"))


def test_collisions_name_both_and_a_template_resolves_them(run, save, files):
    for name in ("a.jpg", "a.png", "a.tif", "b.png"):
        save(f"in/{name}")
    errors = run("batch", "in", "-o", "out", "--force", exits=1).stderr.splitlines()
    assert all("a.jpg" in line and "a.png" in line and "--name" in line for line in errors[:2])
    assert sorted(files("out")) == ["a.tif", "b.png"]
    run("batch", "in", "-o", "named", "--name", "{stem}_{ext}.{pool}")
    assert sorted(files("named")) == [
        "a_jpg.inter.png",
        "a_png.inter.png",
        "a_tif.inter.tif",
        "b_png.inter.png",
    ]
    run("batch", "in", "-o", "typed", "--name", "{name}.npy")
    assert sorted(files("typed")) == ["a.jpg.npy", "a.png.npy", "a.tif.npy", "b.png.npy"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")
def test_what_is_passed_over(run, save, files):
    save("in/sub/a.png")
    save("elsewhere/b.png")
    for name, text in {
        "Thumbs.db": "x",
        "._a.png": "x",
        ".DS_Store": "",
        "cars.txt": "BMW, and others too",
    }.items():
        Path("in", name).write_text(text)
    os.mkfifo("in/pipe")
    links = {
        "in/sub/loop": "..",
        "in/up": "..",
        "in/alias": "sub",
        "in/more": "../elsewhere",
        "elsewhere/again": ".",
    }
    for link, destination in links.items():
        os.symlink(destination, link)
    for summary in ("2 done, 0 skipped, 0 failed\n", "0 done, 2 skipped, 0 failed\n"):
        assert run("batch", "in", "-o", "in/coded").stderr == summary
    assert sorted(files("in/coded")) == ["more/b.png", "sub/a.png"]


def test_bad_files_are_named_and_stop_nothing(run, save, files):
    for name in "abc":
        save(f"in/{name}.png")
    Path("in/b.png").write_bytes(Path("in/b.png").read_bytes()[:90])
    Path("in/phone.heic").write_bytes(bytes(99))
    result = run("batch", "in", "-o", "out", "--json", exits=1)
    assert "b.png: damaged" in result.stderr and result.stderr.endswith("2 done, 0 skipped, 2 failed\n")
    lines = {Path(line["input"]).name: line for line in map(json.loads, result.stdout.splitlines())}
    assert {name: line["status"] for name, line in lines.items()} == {
        "a.png": "done",
        "b.png": "failed",
        "c.png": "done",
        "phone.heic": "failed",
    }
    assert Path(lines["a.png"]["output"]) == Path("out/a.png") and "convert" in lines["phone.heic"]["error"]
    assert sorted(files("out")) == ["a.png", "c.png"]
    assert run("batch", "in", "-o", "out", "--quiet", exits=1).stderr.count("\n") == 2


def test_dry_run_and_glob(run, save):
    for name in ("a.png", "b.JPG", "sub/c.jpg"):
        save(f"in/{name}")
    result = run("batch", "in", "-o", "out", "--dry-run", "--glob", "*.jpg", "-j", 1)
    assert result.stdout.replace(os.sep, "/") == "in/b.JPG -> out/b.png\nin/sub/c.jpg -> out/sub/c.png\n"
    assert not Path("out").exists()
    assert run("batch", "in", "-o", "out", "--glob", "sub/*", "--quiet").output == ""
    assert os.listdir("out") == ["sub"]


def test_a_folder_with_no_images_says_so(run):
    os.mkdir("in")
    Path("in/notes.txt").write_text("nothing")
    assert "no images" in run("batch", "in", "-o", "out", exits=1).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file system that takes any bytes")
def test_names_that_are_not_utf_8_and_a_progress_bar_on_a_terminal(save):
    import pty
    import termios

    save(os.fsdecode(b"in/caf\xe9.png"))
    Path(os.fsdecode(b"in/\xff\x1b[2J.png")).touch()
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    assert (
        subprocess.run([sys.executable, "-m", "zcode", "batch", "in", "-o", "out"], stderr=theirs).returncode
        == 1
    )
    screen = os.read(ours, 9999)
    assert b"0/2" in screen and b"1 done" in screen and b"\x1b[2J" not in screen
    assert os.listdir(b"out") == [b"caf\xe9.png"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of peak memory")
def test_memory_does_not_follow_the_number_of_files(save):
    save("seed.png")
    code = """
import atexit, zcode.__main__
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
zcode.__main__.launch()
"""
    kilobytes = []
    for count in (1_000, 10_000):
        os.mkdir(f"{count}")
        for index in range(count):
            shutil.copyfile("seed.png", f"{count}/{index}.png")
        command = [sys.executable, "-c", code, "batch", f"{count}", "-o", f"out{count}", "-j", "2"]
        kilobytes.append(int(subprocess.run(command, capture_output=True, check=True).stdout))
    assert kilobytes[1] < 1.15 * kilobytes[0]
