"""Opening the database that the settings name."""

import os
from pathlib import Path

from sqlalchemy import URL
from sqlalchemy.exc import ArgumentError, DBAPIError

from app.cli.settings import Settings
from app.cli.terminal import Exit, refuse
from app.store.database import Database, NewerDatabase


def own_file(settings: Settings) -> Path:
    return settings.data_dir / "mergewarp.db"


def has_database(settings: Settings) -> bool:
    return settings.database_url is not None or os.access(own_file(settings), os.F_OK)


def database_url(settings: Settings) -> str | URL:
    url = settings.database_url
    return url.get_secret_value() if url else URL.create("sqlite", database=str(own_file(settings)))


def open_database(settings: Settings, *, upgraded: bool = True) -> Database:
    try:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not has_database(settings):
            own_file(settings).touch(mode=0o600)
        db = Database(database_url(settings))
        db.engine.connect().close()
        if upgraded:
            db.upgrade()
    except OSError as error:
        refuse(f"MERGEWARP_DATA_DIR cannot be used: {error}")
    except (ArgumentError, ImportError, ValueError):
        refuse("MERGEWARP_DATABASE_URL must look like postgresql://user:password@host/database.")
    except DBAPIError as error:
        if db.engine.dialect.name == "sqlite":
            refuse(f"The database {db.engine.url.database} cannot be opened: {error.orig}")
        refuse(f"The database of MERGEWARP_DATABASE_URL cannot be opened: {error.orig}", Exit.UNAVAILABLE)
    except NewerDatabase as error:
        refuse(error)
    return db
