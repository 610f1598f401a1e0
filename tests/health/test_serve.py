import asyncio
import json
import socket
import time
import urllib.request
from contextlib import ExitStack, suppress

import psutil
import pytest

from fixtures.clusters import daemon, free_port, lacking
from kernodeck._health import http
from kernodeck._health.monitor import Monitor
from kernodeck._health.shared_check import Result
from tests.health.serving import serving
from tests.support import alive, check_fake, eventually, run, simulator, valid

pytestmark = simulator


def test_it_follows_the_gpu_and_logs_each_change(tmp_path):
    exclusive = {"SIMGPU_COMPUTE_MODE": "3"}
    with serving(tmp_path, "--interval", 0.05, "--claim-exclusive", env=exclusive) as server:
        assert server.becomes(200, "quick_ok")
        assert (
            valid(json.loads(server.get("/report?details=1&python=/bin/sh")[1]))
            .keys()
            .isdisjoint({"details"})
        )
        for fault, status, code in [
            ("context=46", 200, "device_busy"),
            ("alloc=214", 503, "ecc_error"),
        ]:
            server.fault.write_text(fault)
            assert eventually(lambda code=code: server.checks().get(code, 0) > 2)  # The threshold.
            assert server.becomes(status, code)
        assert (server.get("/livez")[0], "\nkernodeck_ready 0.0" in server.get("/metrics")[1]) == (
            200,
            True,
        )
        server.fault.write_text("")
        assert server.becomes(200, "quick_ok")
    changes = [
        line.split(" ", 2)[2].split(": ")[:2] for line in server.log.read_text().splitlines()[1:-1]
    ]
    assert changes[-3:] == [
        ["still ready (failure 1 of 2)", "ecc_error"],
        ["not ready", "ecc_error"],
        ["ready", "quick_ok"],
    ]
    assert server.process.returncode == 0


def test_a_gpu_that_disappears_and_a_wrong_result_that_does_not_return(tmp_path):
    options = ("--interval", 0.05, "--all-devices")
    with serving(tmp_path, *options, env={"SIMGPU_COUNT": "3"}) as server:
        assert server.becomes(200, "quick_ok")
        server.fault.write_text("lost@1=4")  # Not even NVML calls this a fault.
        assert server.becomes(503, "gpu_missing GPU 0000:02:00.0 is gone.")
        server.fault.write_text("")
        assert server.becomes(200, "quick_ok")
        server.fault.write_text("d2h@2=flip")
        assert server.becomes(503, "wrong_result GPU 2 (0000:03:00.0): ")
        server.fault.write_text("")
        assert server.becomes(503, "wrong_result In an earlier check: GPU 2 (0000:03:00.0): ")
        assert valid(json.loads(server.get("/report")[1]))["code"] == "wrong_result"
        assert "\nkernodeck_node_fault 1.0" in server.get("/metrics")[1]
    assert "of 2): wrong_result" not in server.log.read_text()  # The threshold did not apply.


def test_before_the_first_result_and_a_clean_stop_during_a_hang(tmp_path):
    with serving(tmp_path, "--timeout", 120, fault="init=hang-hard") as server:
        workers = eventually(psutil.Process(server.process.pid).children)
        assert [server.get(path)[0] for path in ("/livez", "/readyz", "/report", "/metrics")] == [
            200,
            503,
            503,
            200,
        ]
    assert server.process.returncode == 0
    assert not any(alive(worker.pid) for worker in workers)


def test_no_request_starts_a_probe_or_starves_another(tmp_path):
    with serving(tmp_path, "--interval", 3600) as server, ExitStack() as stack:
        assert server.becomes(200)

        def connect(data):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 5))
            with suppress(ConnectionError):
                client.sendall(data)
            return client

        for _ in range(400):
            connect(b"GET /readyz HTTP/1.1\r\nHost: slow")
        with suppress(ConnectionResetError):
            assert connect(b"GET / HTTP/1.1\r\nX: " + b"x" * 20_000).recv(99) == b""
        assert b" 400 " in connect(b"\x16\x03\x01 not HTTP\r\n\r\n").recv(99)
        assert b" 200 " in connect(b"GET /livez HTTP/1.0\r\n\r\n").recv(99)
        connect(b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n" * 5000)
        connect(
            b"GET /livez HTTP/1.1\r\nHost: x\r\nContent-Length: 999999999\r\n\r\n" + b"x" * 100_000
        )
        answers = [
            server.get("/readyz"),
            server.get("/x"),
            server.get("/readyz", "POST"),
            server.get("/readyz", "HEAD"),
        ]
        assert [status for status, _ in answers] == [200, 404, 405, 200]
        assert server.checks() == {"quick_ok": 1}
    assert "Traceback" not in server.log.read_text()


def test_a_client_that_trickles_its_request_is_dropped(monkeypatch):
    monkeypatch.setattr(http, "PATIENCE_S", 0.2)

    async def trickle():
        server, listener = http.Server(None), socket.create_server(("127.0.0.1", 0))
        listener.setblocking(False)
        server.add_socket(listener)
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writer.write(b"GET /readyz HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n1")
        answer = await asyncio.wait_for(reader.read(), 20)
        writer.close()
        server.stop()
        return answer

    assert asyncio.run(trickle()) == b""


def test_the_threshold_damps_flapping_and_a_stale_result_is_not_ready(monkeypatch):
    good, bad = check_fake(), check_fake(matmul="1 / 0")
    monitor = Monitor(None, 1, 100, 3, False, lambda line: None)

    def after(report):
        monitor.record(Result(report, time.time(), 0))
        return monitor.answer("/readyz").status

    results = (bad, good, bad, bad, good, bad, bad, bad, good)
    assert list(map(after, results)) == [503, 200, 200, 200, 200, 200, 200, 503, 200]
    later = time.monotonic() + 101
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert monitor.answer("/readyz")[::2] == (503, b"stale: no recent result\n")


def test_systemd_is_kept_informed(tmp_path):
    name = f"kernodeck-{free_port()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("\0" + name)
        systemd.settimeout(20)
        with serving(tmp_path, env={"NOTIFY_SOCKET": "@" + name, "WATCHDOG_USEC": "1000000"}):
            assert [systemd.recv(99) for _ in range(3)] == [
                b"READY=1",
                b"WATCHDOG=1",
                b"WATCHDOG=1",
            ]
        assert eventually(lambda: systemd.recv(99) == b"STOPPING=1")


def test_a_port_in_use_is_bad_usage():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run("serve", "--port", taken.getsockname()[1])
    assert (result.returncode, "cannot listen" in result.stderr) == (2, True)


@pytest.mark.rig
@pytest.mark.long
def test_a_soak_leaves_the_server_flat(tmp_path):
    with serving(tmp_path, "--interval", 0.001, "--timeout", 5) as server:
        process, readings = psutil.Process(server.process.pid), []

        def until(condition):
            assert eventually(lambda: condition(server.checks()), 200)

        crash, hang = ("init=segv", "driver_crash"), ("init=hang-hard", "driver_timeout")
        for step, (fault, code) in enumerate([crash, hang, crash, crash, hang, crash], 1):
            seen = server.checks().get(code, 0)
            server.fault.write_text(fault)
            until(lambda counts, code=code, seen=seen: counts.get(code, 0) > seen)
            server.fault.write_text("")
            until(lambda counts, step=step: sum(counts.values()) >= 160 * step)
            # The least of a few readings, since a check may be under way.
            samples = [
                (process.num_fds(), len(process.children()), time.sleep(0.02)) for _ in range(20)
            ]
            readings.append(
                (process.memory_info().rss, *map(min, list(zip(*samples, strict=True))[:2]))
            )
    memory, descriptors, children = zip(*readings, strict=True)
    assert max(memory) < 60e6
    assert memory[-1] - memory[3] < 2e6  # The allocator has settled by then.
    assert (max(descriptors) <= 16, max(children) <= 1) == (True, True)


@pytest.mark.rig
def test_a_real_prometheus_scrapes_it(tmp_path):
    if reason := lacking("prometheus"):
        pytest.skip(reason)
    port = free_port()
    with serving(tmp_path, "--all-devices", fault="alloc=214") as server:
        job = {
            "job_name": "gpu",
            "scrape_interval": "1s",
            "static_configs": [{"targets": [f"127.0.0.1:{server.port}"]}],
        }
        (tmp_path / "config").write_text(json.dumps({"scrape_configs": [job]}))
        options = [f"--config.file={tmp_path}/config", f"--storage.tsdb.path={tmp_path}/data"]

        def scraped():
            with (
                suppress(OSError),
                urllib.request.urlopen(
                    f"http://127.0.0.1:{port}/api/v1/query?query=kernodeck_check_info", timeout=5
                ) as answer,
            ):
                return json.load(answer)["data"]["result"]

        with daemon(
            "prometheus",
            *options,
            f"--web.listen-address=127.0.0.1:{port}",
            log=tmp_path / "prometheus",
        ):
            assert eventually(scraped, 60)[0]["metric"]["code"] == "ecc_error"
