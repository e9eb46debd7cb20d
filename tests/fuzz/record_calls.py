"""Runs a job as `miter run` does, and writes each call to a file here, in the form that calls.h gives."""

import hashlib
from pathlib import Path

from google.protobuf.internal.encoder import _VarintBytes as varint
from miter import run
from pyspark.sql.connect.proto import AnalyzePlanRequest
from pyspark.sql.connect.proto.base_pb2_grpc import SparkConnectServiceStub

METHODS = ["ExecutePlan", "AnalyzePlan", "Config", "AddArtifacts", "ArtifactStatus", "Interrupt", "ReleaseExecute"]
views = {}


def record(number, request):
    """Without the ids of session and user, and after the calls that make the views that it may name."""
    request = type(request).FromString(request.SerializeToString())
    for name in ("session_id", "user_context", "client_type"):
        request.ClearField(name)
    content = request.SerializeToString()
    call = varint(number << 3 | 2) + varint(len(content)) + content
    calls = b"".join(made for name, made in views.items() if name.encode() in content) + call
    Path(hashlib.sha1(calls).hexdigest() + ".calls").write_bytes(calls)
    if number == 1 and (name := request.plan.command.create_dataframe_view.name):
        views[name] = call
    if number == 1:
        record_as_analysis(request)


def record_as_analysis(request):
    if request.plan.HasField("root") and request.plan.root.common.plan_id % 8 == 0:
        explain = AnalyzePlanRequest.Explain(plan=request.plan, explain_mode=1 + request.ByteSize() % 5)
        record(2, AnalyzePlanRequest(explain=explain))


def recording(number, method):
    def call(request, **options):
        requests = [request] if hasattr(request, "SerializeToString") else list(request)
        for each in requests:
            record(number, each)
        return method(request if requests[0] is request else iter(requests), **options)

    return call


def make_stub(stub, channel, make=SparkConnectServiceStub.__init__):
    make(stub, channel)
    for number, name in enumerate(METHODS, 1):
        setattr(stub, name, recording(number, getattr(stub, name)))


SparkConnectServiceStub.__init__ = make_stub
run.main()
