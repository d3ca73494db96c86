"""Imports, signals, threads, forks and memory."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
import tensor_rs as tr
import tensor_rs.onnxruntime as ort
from tensor_rs.onnxruntime.capi.onnxruntime_pybind11_state import Fail

ENDLESS = """g (int64 turns, float x) => (float y) <bool on = {1}> { y = Loop (turns, on, x) <body =
    b (int64 i, bool go, float a) => (bool more, float c) { more = Identity (go)  c = Cos (a) }> }"""
FOR_EVER = {"turns": np.array(2**62), "x": np.array(1, np.float32)}
NOT_LOADED = 'assert "onnxruntime_pybind11_state" not in open("/proc/self/maps").read()'
only_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@pytest.fixture
def product(tmp_path, model):
    """A file with 64 MB of weights."""
    proto = onnx.load_from_string(model("g (float[n, 4096] x) => (float[n, 4096] y) { y = MatMul (x, w) }"))
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(4096, dtype=np.float32) * 2, "w"))
    onnx.save(proto, tmp_path / "m.onnx")


@only_linux
def test_install_serves_submodules_and_the_real_packages_tools(python):
    program = f"""
        import importlib.metadata, importlib.util
        import tensor_rs.onnxruntime as ours
        ours.install()
        import onnxruntime, onnxruntime.backend
        import onnxruntime.capi._pybind_state as C
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
        from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
        from onnxruntime import quantization
        from onnxruntime.quantization.calibrate import CalibrationDataReader
        assert onnxruntime is ours and InferenceSession is ours.InferenceSession
        assert C.InvalidArgument is InvalidArgument
        assert importlib.util.find_spec("onnxruntime") and callable(quantization.quantize_dynamic)
        assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
        {NOT_LOADED}
    """
    python(program)


def test_a_whole_program_and_its_children_get_the_stand_in(python):
    program = """
        import multiprocessing, subprocess, sys
        import onnxruntime
        if __name__ == "__main__":
            print(onnxruntime.get_build_info()[:6], flush=True)
            subprocess.run([sys.executable, "-c", "from onnxruntime import get_build_info as info; print(info()[:6])"])
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(eval, ["__import__('onnxruntime').get_build_info()[:6]"]))
    """
    assert python(program, "-m", "tensor_rs.onnxruntime").split() == ["tensor"] * 3


def test_another_thread_runs_meanwhile_and_can_stop_a_run(model):
    session, options = ort.InferenceSession(model(ENDLESS)), ort.RunOptions()
    threading.Timer(0.1, setattr, [options, "terminate", True]).start()
    with pytest.raises(Fail, match="terminate flag"):
        session.run(None, FOR_EVER, options)
    options.terminate = False
    assert session.run(None, FOR_EVER | {"turns": np.array(1)}, options)[0] == pytest.approx(np.cos(1))


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
def test_ctrl_c_interrupts_a_run(model):
    session, own = ort.InferenceSession(model(ENDLESS)), tr.Model(model(ENDLESS))
    for run in [lambda feed: session.run(None, feed)[0], lambda feed: own.run(feed)["y"].item()]:
        threading.Timer(0.1, os.kill, [os.getpid(), 2]).start()
        with pytest.raises(KeyboardInterrupt):
            run(FOR_EVER)
        assert run(FOR_EVER | {"turns": np.array(0)}) == 1


def test_a_failed_allocation_is_an_exception(model):
    with pytest.raises(MemoryError):
        tr.zeros((1 << 30, 1 << 30))
    with pytest.raises(Fail):
        ort.InferenceSession(model("g (int64[1] n) => (float[?] y) { y = ConstantOfShape (n) }")).run(
            None, {"n": [1 << 50]}
        )


@only_linux
def test_a_session_has_all_its_threads_after_a_fork(python, product):
    program = """
        import os, numpy as np, tensor_rs.onnxruntime as ort
        options, x = ort.SessionOptions(), np.ones((2, 4096), np.float32)
        options.intra_op_num_threads = 3
        session = ort.InferenceSession("m.onnx", options)
        session.run(None, {"x": x})
        if os.fork() == 0:
            print(session.run(None, {"x": x})[0].mean(), len(os.listdir("/proc/self/task")), flush=True)
            os._exit(0)
        os.wait()
    """
    assert python(program) == "2.0 3"


@only_linux
def test_sessions_of_one_file_share_their_weights(python, product):
    program = """
        import numpy as np, tensor_rs.onnxruntime as ort
        def megabytes():
            return int(open("/proc/self/statm").read().split()[1]) >> 8
        sessions, sizes = [], []
        for threads, name in [(0, "m.onnx"), (0, "./m.onnx"), (1, "m.onnx"), (2, "m.onnx")]:
            options = ort.SessionOptions()
            options.intra_op_num_threads = threads
            sessions.append(ort.InferenceSession(name, options))
            assert (sessions[-1].run(None, {"x": np.ones((1, 4096), np.float32)})[0] == 2).all()
            sizes.append(megabytes())
        print(sizes[-1] - sizes[0])
    """
    assert int(python(program)) < 32


def test_the_command_comes_with_the_package(tmp_path, model):
    (tmp_path / "m.onnx").write_bytes(model("g (float[1] x) => (float[1] y) { y = Neg (x) }"))

    def tensor(line):
        command = [Path(sys.executable).with_name("tensor"), *line.split()]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stdout

    assert tensor("run m.onnx --input x=2") == (0, "y: f32[1]\n[-2.]\n")
    assert [tensor(line)[0] for line in ["run missing.onnx", "run"]] == [1, 2]
