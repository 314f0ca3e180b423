"""How well embedders find a table for a question that is not in English.

    python -m bench.languages SAAS_FOLDER EMBEDDER...

The questions were written and translated by a model, on the example company's English schema.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

from bench.data import saas_server
from tests.support.servers import NL2SQL, environment

FIRST = 8
LANGUAGES = ["English", "German", "Spanish", "Japanese"]
QUESTIONS = {
    "invoices": "unpaid invoices|unbezahlte Rechnungen|facturas sin pagar|未払いの請求書",
    "payments": "failed payments|fehlgeschlagene Zahlungen|pagos fallidos|失敗した支払い",
    "refunds": "largest refunds|größte Rückerstattungen|mayores reembolsos|最大の返金",
    "subscriptions": "new subscriptions|neue Abonnements|suscripciones nuevas|新しい定期購読",
    "coupons": "expired coupons|abgelaufene Gutscheine|cupones vencidos|期限切れのクーポン",
    "invitations": "open invitations|offene Einladungen|invitaciones abiertas|未回答の招待",
    "attachments": "largest attachments|größte Anhänge|archivos adjuntos grandes|"
    "大きい添付ファイル",
    "tax_rates": "highest tax rates|höchste Steuersätze|impuestos más altos|最も高い税率",
    "help_articles": "newest help articles|neueste Hilfeartikel|artículos de ayuda|"
    "最新のヘルプ記事",
    "bank_statements": "bank statements|Kontoauszüge der Bank|extractos bancarios|銀行の明細書",
    "password_resets": "password resets|zurückgesetzte Kennwörter|cambios de clave|"
    "パスワードの再設定",
    "notifications": "unread notifications|ungelesene Mitteilungen|avisos no leídos|未読の通知",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("saas", type=Path)
    parser.add_argument("embedders", nargs="+")
    arguments = parser.parse_args()
    print(f"| Embedder | {' | '.join(LANGUAGES)} |")
    with saas_server(arguments.saas) as server, tempfile.TemporaryDirectory() as home:
        for embedder in arguments.embedders:
            settings, counts = environment(Path(home), {"embedding_name": embedder}), []
            for asked in zip(*(texts.split("|") for texts in QUESTIONS.values()), strict=True):
                command = [*NL2SQL, "search", server.url("saas"), *asked, "--format=json"]
                lines = subprocess.check_output(command, env=settings).splitlines()
                found = (json.loads(line)["tables"][:FIRST] for line in lines)
                names = ([table.partition(".")[2] for table in tables] for tables in found)
                counts.append(sum(map(list.__contains__, names, QUESTIONS)))
            print(f"| {embedder} | {' | '.join(map(str, counts))} |", flush=True)


if __name__ == "__main__":
    main()
