"""What the links in a run's artifacts reach, and what they do not."""

import asyncio
import os
from pathlib import Path

import httpx
import pytest
from starlette.responses import PlainTextResponse

from kenflow.flows.pipeline.pipeline import GivenParams
from kenflow.flows.pipeline.pipeline_file import read_pipeline
from kenflow.flows.runner.graph import run_locally
from kenflow.flows.runner.run import Run
from kenflow.flows.scheduling.run_files import export_link, report_link, with_run_files
from kenflow.stages.store.layout import Store, file_digest
from support.odd_awards import EXPORT, write_awards
from support.solving import Listener


@pytest.fixture
def run_id():
    write_awards("Bo")
    pipeline = read_pipeline(Path("awards.yaml"), GivenParams())
    run = Run(pipeline, Store.open(None, create=True), Listener())
    with run.recording():
        run_locally(run)
        run.note(export_digests={os.path.abspath(EXPORT): file_digest(Path(EXPORT))})
    return run.recorder.run_id


@pytest.fixture
def client():
    app = with_run_files(PlainTextResponse("Prefect"), Store.at(None), "me:sésame")

    async def ask(request):
        answer = await httpx.ASGITransport(app).handle_async_request(request)
        return httpx.Response(answer.status_code, content=await answer.aread())

    transport = httpx.MockTransport(lambda request: asyncio.run(ask(request)))
    return httpx.Client(transport=transport, base_url="http://127.0.0.1")


def link_to(run_id, name):
    return export_link(run_id, file_digest(Path(name)), Path(name))


def test_the_password_opens_the_report_and_the_export(client, run_id):
    for link, content in {report_link(run_id): "Cy", link_to(run_id, EXPORT): '"Bo"'}.items():
        refused = [client.get(link), client.get(link, auth=("me", "no")), client.post(link)]
        refused += [client.post(link, data={"password": "me:"})]
        refused += [client.get(link, headers={"Authorization": "Basic ?a"})]
        assert {(answer.status_code, content in answer.text) for answer in refused} == {
            (401, False)
        }
        assert content in client.get(link, auth=("me", "sésame")).text
        assert content in client.post(link, data={"password": "me:sésame"}).text
    assert client.get("/api/health").text == "Prefect"


def test_only_the_very_file_that_was_exported_is_sent(client, run_id):
    client.auth = ("me", "sésame")
    link, export = link_to(run_id, EXPORT), Path(EXPORT)
    others = [link_to(run_id, "people.csv"), f"{link.rpartition('/')[0]}/..%2Fpeople.csv"]
    others += [report_link("%2E%2E"), report_link(run_id[:8]), report_link(run_id[:-8] + "0" * 8)]
    assert {client.get(other).status_code for other in others} == {404}

    export.write_text("a later run's")
    assert client.get(link).status_code == 410
    for replace in (lambda: export.symlink_to("../people.csv"), lambda: os.mkfifo(export), str):
        export.unlink()
        replace()
        assert client.get(link).status_code == 410
