"""How many tokens may be spent in a day."""

from dataclasses import dataclass

from nl2sql_catalog.errors import OverLimit
from nl2sql_engine.audit.log import AuditLog
from nl2sql_engine.options import LimitOptions

_UNTIL = "Stored answers still work. Wait until midnight in UTC, or raise [limits] {}."


@dataclass(frozen=True)
class TokenLimit:
    """The daily limits. They go by the audit log, which replicas share and restarts keep."""

    audit: AuditLog
    limits: LimitOptions

    async def require_room(self, login: str) -> None:
        for_all, for_one = self.limits.tokens_per_day, self.limits.tokens_per_login_per_day
        if not (for_all or for_one):
            return
        of_all, own = await self.audit.tokens_today(login)
        if for_all and of_all >= for_all:
            raise OverLimit(
                f"today's {for_all} tokens for the model are used up",
                hint=_UNTIL.format("tokens_per_day"),
            )
        if for_one and own >= for_one:
            raise OverLimit(
                f"{login} has used up today's {for_one} tokens for the model",
                hint=_UNTIL.format("tokens_per_login_per_day"),
            )
