"""What a cluster job meets: memory limits, signals, full disks and logs."""

import errno
import os
import resource
import signal
import socket
import stat
import subprocess
import sys
import threading
import time
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import jaxwgks as jw
from jaxwgks.base import checks, memory, progress, runtime
from jaxwgks.io import drafts
from jaxwgks.io.atomic import check_writable, replacing

ROOT = Path(__file__).parents[1]


def start(*arguments, **variables):
    env = {**os.environ, "JAX_PLATFORMS": "cpu", **variables}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, *arguments], cwd=ROOT, env=env, **pipes)


def finish(process):
    try:
        return *process.communicate(timeout=120), process.returncode
    finally:
        process.kill()


def wait_for(condition, *processes):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline and all(process.poll() is None for process in processes)
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/job/step", {"job/memory.max": 3 * 10**9, "job/step/memory.max": "max"}),
        ("4:cpu,memory:/docker/abc", {"memory/memory.limit_in_bytes": 3 * 10**9}),
    ],
)
def test_memory_goes_by_the_control_group(tmp_path, monkeypatch, line, files):
    held = 10**9 // os.sysconf("SC_PAGE_SIZE")
    for name, text in {**files, "cgroup": f"1:cpu:/\n{line}", "statm": f"0 {held} 0 0 0 0 0"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "_PROCESS", tmp_path)
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    checks.fits_memory("this", 1.9e9)
    with pytest.raises(ValueError, match=r"control group has 2\.00 GB left; stream"):
        checks.fits_memory("this", 2.1e9, "stream")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")
def test_memory_goes_by_the_address_space_that_is_left():
    script = """
import mmap, resource, numpy as np
from jaxwgks.base import memory
reserved = mmap.mmap(-1, 2**30)
used = int(open("/proc/self/statm").read().split()[0]) * mmap.PAGESIZE
resource.setrlimit(resource.RLIMIT_AS, (used + 3 * 10**8, resource.getrlimit(resource.RLIMIT_AS)[1]))
memory.fits_memory("less", 2e8)
np.empty(2 * 10**8, np.uint8)
memory.fits_memory("more", 4e8)
"""
    assert "more would need 0.40 GB of memory, and the address-space limit" in finish(start("-c", script))[1]


def test_device_memory(monkeypatch):
    with pytest.raises(ValueError, match="memory"):
        memory.fits_device("this", 1e18)
    card = SimpleNamespace(memory_stats=lambda: {"bytes_limit": 3e9, "bytes_in_use": 1e9})
    monkeypatch.setattr(runtime, "device", lambda: card)
    memory.fits_device("this", 1.9e9)
    with pytest.raises(ValueError, match=r"the device has 2\.00 GB"):
        memory.fits_device("this", 2.1e9)


@pytest.mark.parametrize(
    "allocate", [lambda: np.empty(2**57), lambda: jax.numpy.zeros(2**47).block_until_ready()]
)
def test_running_out_of_memory_is_one_line(cli, monkeypatch, allocate):
    monkeypatch.setattr("jaxwgks.models.white_error.edge_length", lambda *_, **__: allocate())
    cli.refuses("lambda --k 10 --error 0.1", "ask for fewer")


def test_a_bug_keeps_its_traceback(cli, monkeypatch):
    monkeypatch.setattr("jaxwgks.models.white_error.edge_length", lambda *_, **__: next(iter(None)))
    with pytest.raises(TypeError):
        cli("lambda --k 10 --error 0.1")


@pytest.mark.parametrize(
    "k", [range(2, 10**9), range(10**30, 2, -3), [range(2, 10**9)], [range(2, 10**7)] * 99]
)
def test_a_huge_range_is_refused_before_it_is_made(k):
    build = jw.build_table
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="limit is 30,000,000"):
            build(k)
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()


def test_whole_numbers_are_compared_and_shown_exactly():
    assert checks.count("n", 2**53) == 2**53 and checks.count("n", 2**60 + 1, most=2**62) == 2**60 + 1
    for n in (2**53 + 1, np.int64(2**53 + 1)):
        with pytest.raises(ValueError, match="to 9,007,199,254,740,992; got 9007199254740993"):
            jw.estimate_error(1, 2, n_samples=n)
    for k in (10**15 + 1, 1e15 + 1, 2**53 + 1, 2.0000000000000004):
        with pytest.raises(ValueError, match=f"got {str(k).removesuffix('.0')}$"):
            jw.bayes_error(1, k)
    assert checks.numbers("k", range(9, 0, -4)).tolist() == [9, 5, 1]


@pytest.mark.parametrize("path", [True, 3, b"a.csv", ["a.csv"], "a\0.csv"])
def test_a_path_of_the_wrong_type(path):
    for call in (
        check_writable,
        jw.load_table,
        jw.replay,
        jw.study_nn,
        jw.load_table().save,
        lambda path: jw.generate(jw.Problem(2, lam=1), 10, path, seed=0),
        lambda _: jw.generate(jw.Problem(2, lam=1), 10, None, seed=0),
    ):
        with pytest.raises(ValueError, match="must be a path"):
            call(path)


def test_progress_shows_in_a_log_without_any_update(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_DELAY", 0.01)
    before = set(threading.enumerate())
    with progress.progress_bar(10, "waiting", True):
        wait_for(lambda: "waiting" in capsys.readouterr().err)
    assert {type(thread).__name__ for thread in set(threading.enumerate()) - before} <= {"TMonitor"}


def test_a_killed_runs_draft_is_cleared_and_a_live_runs_is_not(tmp_path):
    path = tmp_path / "data[1].csv"
    script = f"""
import time
from jaxwgks.io.atomic import replacing
with replacing({str(path)!r}) as file:
    file.close()
    print(flush=True)
    time.sleep(120)
"""
    with start("-c", script) as writer:
        try:
            writer.stdout.readline()
            (draft,) = tmp_path.iterdir()
            with replacing(path):
                pass
            assert draft.exists()
        finally:
            writer.kill()
    check_writable(tmp_path / "data")
    assert draft.exists()
    with replacing(path):
        pass
    assert os.listdir(tmp_path) == [path.name]


def test_another_hosts_draft_is_only_reported(tmp_path, monkeypatch):
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(drafts, "_HOST", "0" * 8)
        draft, descriptor = drafts.create(tmp_path / "a.csv")
        os.close(descriptor)
    with pytest.warns(UserWarning, match=draft.name):
        check_writable(tmp_path / "a.csv")
    assert draft.exists()


@pytest.mark.parametrize("suffix", ["csv", "npz", "parquet", "mat"])
def test_a_failed_write_names_its_file(tmp_path, suffix):
    from jaxwgks.io.datasets import write_dataset

    batch = {"X": np.random.default_rng(0).random((200_000, 2)), "y": np.zeros(200_000, int)}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, limits[1]))
    try:
        with (
            pytest.raises(OSError, match=f"cannot write .*big.{suffix}") as failure,
            replacing(tmp_path / "outer"),
        ):
            write_dataset(tmp_path / f"big.{suffix}", [batch], class_names=2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert failure.value.errno == errno.EFBIG and not os.listdir(tmp_path)


def test_a_draft_is_private_and_the_folder_is_synced_after_the_rename(tmp_path, monkeypatch):
    path, synced = tmp_path / "a", []
    path.write_text("old")
    path.chmod(0o640)
    monkeypatch.setattr(
        os, "fsync", lambda fd: synced.append((stat.S_ISDIR(os.fstat(fd).st_mode), path.read_text()))
    )
    with replacing(path) as file:
        assert all(not other.stat().st_mode & 0o137 for other in tmp_path.iterdir())
        file.write(b"new")
    assert synced == [(False, "old"), (True, "new")] and stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_bad_plan_is_one_line(cli, monkeypatch):
    monkeypatch.setenv("JAXWGKS_PLAN", "tpu")
    cli.refuses("lambda --k 10 --error 0.1", "JAXWGKS_PLAN")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("info", 2),
        ("error --k 3 --lam 1 --samples 100", 2),
        ("lambda --k 3 --error 0.1 --density laplace", 2),
        ("study nn --k 2 --no-figures --out {}", 2),
        ("lambda --k 3 --error 0.1", 0),
        ("error --k 3 --lam 1 --samples 100 --device cpu", 0),
        ("boundary generate --seed 0 --samples 30 --features 2 --length 0.2 --out {}/a.csv", 0),
        ("study boundary --experiments same_tree --repeats 2 --no-figures --out {}", 0),
    ],
)
def test_jax_platforms_names_a_gpu_that_is_not_there(tmp_path, line, status):
    hidden = {"JAX_PLATFORMS": "cuda", "CUDA_VISIBLE_DEVICES": ""}
    _, err, found = finish(start("-m", "jaxwgks", *line.format(tmp_path).split(), "--quiet", **hidden))
    assert found == status and "Traceback" not in err, err
    assert "--device cpu" in err if status else not err


@pytest.mark.slow
def test_sigterm_leaves_no_draft(tmp_path):
    run = start(
        "-m",
        "jaxwgks",
        *f"generate --seed 0 --k 3 --lam 1 --samples 1e8 --out {tmp_path}/a.csv --quiet".split(),
    )
    try:
        wait_for(lambda: sum(f.stat().st_size for f in tmp_path.iterdir() if f.exists()) > 0, run)
    finally:
        run.send_signal(signal.SIGTERM)
    assert finish(run) == ("", "jaxwgks: terminated\n", 143) and not os.listdir(tmp_path)


@pytest.mark.slow
def test_hosts_save_their_checkpoint_at_sigterm_and_keep_no_compilations(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        hosts = f"--coordinator 127.0.0.1:{probe.getsockname()[1]} --processes 2"
    line = f"error --k 30 --lam 1 --method orthant --samples 1e10 --checkpoint {tmp_path}/run {hosts} --rank"
    cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache")}
    runs = [start("-m", "jaxwgks", *line.split(), rank, **cache) for rank in "01"]
    try:
        shown = ""
        while "M/" not in shown:  # the bar counts millions of samples
            letter = runs[0].stderr.read(1)
            assert letter, shown
            shown += letter
    finally:
        for run in runs:
            run.send_signal(signal.SIGTERM)
    (_, err, status), other = map(finish, runs)
    assert status == 143 and other[2] != 0, err
    assert os.listdir(tmp_path) == ["run"]
