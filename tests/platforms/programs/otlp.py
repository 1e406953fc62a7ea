"""Exports a level of 7 and a counter that rises by 50 a second, with OpenTelemetry's SDK.

The usual OTEL_* variables say where to, and how.
"""

# mypy: disable-error-code="import-not-found"
import time

from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

reader = PeriodicExportingMetricReader(OTLPMetricExporter())
meter = MeterProvider(metric_readers=[reader]).get_meter("test")
meter.create_counter("unwanted").add(1)
active = meter.create_up_down_counter("requests.active")
active.add(3, {"method": "GET"})
active.add(4, {"method": "POST"})
depth = meter.create_gauge("depth")
requests = meter.create_counter("requests")
print("exporting", flush=True)
last = time.monotonic()
while True:
    time.sleep(0.02)
    now = time.monotonic()
    depth.set(2.5)
    requests.add(50 * (now - last))
    last = now
