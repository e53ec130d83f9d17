"""The API in this process, for whoever holds the service's settings."""

import asyncio
import logging

import httpx
import typer
from fastapi import FastAPI

from app.cli.compose import make_context
from app.cli.database import has_database
from app.cli.settings import Settings
from app.cli.terminal import refuse
from app.web.api.application import make_api


class _InProcess(httpx.BaseTransport):
    def __init__(self, api: FastAPI) -> None:
        self._transport = httpx.ASGITransport(api)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        return asyncio.run(self._answer(request))

    async def _answer(self, request: httpx.Request) -> httpx.Response:
        response = await self._transport.handle_async_request(request)
        return httpx.Response(response.status_code, headers=response.headers, content=await response.aread())


def console_client(settings: Settings, *, may_create: bool) -> httpx.Client:
    if not has_database(settings):
        if not may_create:
            refuse(
                f"No service keeps its data in {settings.data_dir}. "
                "Set MERGEWARP_URL and MERGEWARP_TOKEN, or run this where the service's settings are."
            )
        typer.echo(f"Making a new database in {settings.data_dir}. Serve with the same settings.", err=True)
    # What the service would warn of at its start is not this command's business.
    logging.getLogger("app.cli.compose").setLevel(logging.ERROR)
    ctx, _ = make_context(settings, "")
    return httpx.Client(base_url="http://console", transport=_InProcess(make_api(ctx, is_console=True)))
