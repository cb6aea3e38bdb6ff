"""Plugins that send traces to a service, here a stand-in on the loopback address."""

import http.server
import threading

import pytest

pytestmark = pytest.mark.needs("plugins")


class Collector(http.server.BaseHTTPRequestHandler):
    """Keeps the body of each request."""

    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


@pytest.fixture
def collector():
    with http.server.HTTPServer(("127.0.0.1", 0), Collector) as server:
        server.bodies = []
        thread = threading.Thread(target=server.serve_forever)
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def test_logfire_has_one_span_for_each_test_in_one_trace(project, collector):
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    def read():
        spans = [
            span
            for body in collector.bodies
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
        ]
        collector.bodies.clear()
        return sorted(s.name for s in spans if "::" in s.name), len({s.trace_id for s in spans})

    project.plugins += ["logfire", "pytest_logfire"]
    project.env = {k: v for k, v in project.env.items() if not k.startswith(("LOGFIRE_", "OTEL_"))}
    project.env["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] = f"http://127.0.0.1:{collector.server_port}"
    project.tests("""
        import logfire
        def test_a(): pass
        def test_captures(capfire):
            logfire.info("hello")
            assert [span["name"] for span in capfire.exporter.exported_spans_as_dict()] == ["hello"]
    """)
    for workers in (1, 2):
        project.run(f"-n{workers}", "--logfire").expect("2 passed")
        assert read() == (["test_it.py::test_a", "test_it.py::test_captures"], 1)


def test_langsmith_has_every_result_in_one_experiment(project, collector):
    project.plugins.append("langsmith_plugin")
    project.env = {k: v for k, v in project.env.items() if not k.startswith("LANG")}
    project.env["LANGSMITH_ENDPOINT"] = f"http://127.0.0.1:{collector.server_port}"
    project.tests("""
        import uuid
        from unittest import mock
        client = mock.MagicMock()
        client.read_dataset().name = "suite"
        client.read_example().id = uuid.uuid4()
        client.read_example().modified_at = None
        def create_project(name, **_):
            note("experiments", name)
            experiment = mock.Mock(id=uuid.uuid4(), metadata={})
            experiment.name = name
            return experiment
        client.create_project = create_project
        client.create_feedback = lambda *_, score, **__: note("scores", score)
        client.update_project = lambda *_, **__: note("ended")
        @pytest.mark.langsmith(client=client, test_suite_name="suite")
        @pytest.mark.parametrize("n", range(4))
        def test_scored(n): time.sleep(0.1); assert n
    """)
    for workers in (1, 2):
        project.forget_notes()
        assert project.run(f"-n{workers}").counts.startswith("1 failed, 3 passed")
        assert sorted(project.notes("scores")) == [0, 1, 1, 1]
        assert len(set(project.notes("experiments"))) == 1
        assert len(project.notes("ended")) == len(project.notes("experiments"))
