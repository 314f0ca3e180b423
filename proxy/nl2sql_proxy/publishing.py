"""Publishes a pin, and finds out from the database whom it reaches and whether it still runs."""

from dataclasses import dataclass, replace

from nl2sql_catalog.errors import CannotConnect, Nl2sqlError
from nl2sql_engine.memory.pin_admin import PinAdmin
from nl2sql_engine.memory.pins import EVERYONE
from nl2sql_engine.templates.binding import with_samples
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Database, DirectCaller


@dataclass(frozen=True)
class Reach:
    """What publishing a pin to a role would do."""

    logins: list[str] | None
    """The role's members, or None if it is for everyone or they cannot be told."""
    overridden_by: list[str]
    warnings: list[str]


async def members_of(role: str, database: Database, settings: Settings) -> list[str] | None:
    """Returns a role's logins, or None if it stands for everyone or they cannot be told."""
    if role == EVERYONE:
        return None
    async with database.caller(replace(settings, policy=())) as caller:
        return await _logins_with(role, database, caller, settings)


async def _logins_with(
    role: str, database: Database, caller: DirectCaller, settings: Settings
) -> list[str] | None:
    members, logins = (
        await database.members(role, caller, settings),
        await database.logins(caller, settings),
    )
    return None if members is None else [name for name in members if name in (logins or ())]


async def reach_of(
    pin_admin: PinAdmin, id: int, role: str, database: Database | None, settings: Settings
) -> Reach:
    (scope, pin), rivals = await pin_admin.pin(id), await pin_admin.rivals(id, role)
    if database is None:
        return Reach(None, rivals, ["the role and the SQL were not checked; give --url for that"])
    database, warnings, logins = database.with_database(scope.database), [], None
    async with database.caller(settings) as caller:
        if (
            role != EVERYONE
            and (logins := await _logins_with(role, database, caller, settings)) is None
        ):
            warnings.append("the URL's login may not see who has that role")
        elif logins == []:
            warnings.append(f"no login is or has the role {role}; its letter case counts")
        dialect = database.dialect(settings)
        try:
            session = await dialect.open(caller)
            await session.check(with_samples(pin.sql, pin.parameters, dialect), None)
        except CannotConnect:
            raise
        except Nl2sqlError as error:
            warnings.append(f"its SQL does not run for the URL's login: {error.message}")
    return Reach(logins, rivals, warnings)
