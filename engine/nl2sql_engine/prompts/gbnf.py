"""The form that each prompt asks for, in GBNF. Left free, a small model writes essays instead."""

# One line with no fence or prose around it takes a small model half the time.
ONE_QUERY = r'root ::= ("SELECT " | "WITH ") [^;\n]+ ";"'

LINE = r"[^\n]{1,160}"  # GBNF and Python's regular expressions read this alike.

_LINE = f"""
line ::= {LINE}"""
_EDITS = r"""
edits ::= "OK" | "Edit: " line ("\nEdit: " line)?"""
_SLOTS = r"""
slots ::= "Select: " line "\nFrom: " line ("\nJoin: " line)? ("\nWhere: " line)? rest
rest ::= ("\nGroup by: " line)? ("\nOrder by: " line)? ("\nLimit: " line)?"""
_PARTS = r"""
parts ::= "1. " line "\n2. " line ("\n3. " line)?"""

OF_PROMPT = {
    "restate": 'root ::= slots | "-- Missing: " line' + _SLOTS + _LINE,
    "back_translate": "root ::= slots" + _SLOTS + _LINE,
    "refine": "root ::= slots" + _SLOTS + _LINE,
    "audit": "root ::= edits" + _EDITS + _LINE,
    "deduce": r'root ::= line "\n" edits' + _EDITS + _LINE,
    "split": 'root ::= "Simple" | parts' + _PARTS + _LINE,
    "split_anyway": "root ::= parts" + _PARTS + _LINE,
    "plan": r'root ::= "1. " line ("\n2. " line)?' + _LINE,
}


def action(*tools: str) -> str:
    """Returns the grammar of an agent's turn with one of these tools."""
    calls = (rf'"{tool}\nInput: " ' + ("line" if tool == "describe" else "sql") for tool in tools)
    return f'root ::= "Action: " ({" | ".join(calls)})\n{ONE_QUERY.replace("root", "sql")}{_LINE}'
