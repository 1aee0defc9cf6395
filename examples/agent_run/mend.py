"""A scripted stand-in for the coding agent that `reproseed agent fix` briefs."""

from pathlib import Path

Path("set_price.py").write_text('''\
"""Sets a price in the table that the generated module is made from."""

import sys
from pathlib import Path

fruit, price = sys.argv[1:]
Path("shop/prices.csv").write_text(f"{fruit},{price}\\n")
''')
