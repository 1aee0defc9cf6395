"""Sets a price. Its bug: it writes the generated module, and not the table that the module is made from."""

import sys
from pathlib import Path

fruit, price = sys.argv[1:]
Path("shop/generated/prices.py").write_text(f'PRICES = {{"{fruit}": {price}}}\n')
