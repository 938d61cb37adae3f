"""A tracker's own process. It reads a pickled call, and its last line is what came of that."""

import json
import pickle
import sys
from dataclasses import asdict

if __name__ == "__main__":
    send = pickle.load(sys.stdin.buffer)
    try:
        print(f"\n{json.dumps(asdict(send()))}")
    except Exception as error:
        print(f"\n{json.dumps({'error': str(error) or type(error).__name__})}")
