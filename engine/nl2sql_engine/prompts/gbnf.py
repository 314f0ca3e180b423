"""The form that each prompt asks for, in GBNF. Left free, a small model writes essays instead."""

# A statement with no prose around it takes a small model half the time. By writing one that the
# guard refuses, it says that the question asks for a change. It tells that reliably only after a
# fence: at the very start, the "I" of a sentence that it meant to write becomes INSERT.
ONE_STATEMENT = r'''root ::= "```sql\n" verb [^;\n]* ("\n" "\n"? [^;\n`] [^;\n]*)* ";"? "\n```"
verb ::= "SELECT" | "WITH" | "INSERT" | "UPDATE" | "DELETE" | "CREATE" | "ALTER" | "DROP"'''

LINE = r"[^\n]{1,160}"  # GBNF and Python's regular expressions read this alike.

_LINE = f"""
line ::= {LINE}"""
_QUERY = r'''
query ::= ("SELECT " | "WITH ") [^;\n]+ ";"'''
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
    calls = (rf'"{tool}\nInput: " ' + ("line" if tool == "describe" else "query") for tool in tools)
    return f'root ::= "Action: " ({" | ".join(calls)}){_QUERY}{_LINE}'
