"""Score one meme with the ONNX model in this folder, and print the result as JSON. It needs no torch."""

import argparse
import json
import sys
from pathlib import Path

from meme_onnx import OnnxClassifier, UserError

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("image", nargs="?", help="the meme's file")
parser.add_argument("--text", help="its words, which are otherwise read from the image")
parser.add_argument("--caption", help="what the picture shows, for a model that reads captions")
meme = vars(parser.parse_args())

try:
    classify = OnnxClassifier(Path(__file__).parent)
    print(json.dumps(classify(**meme)))
except UserError as error:
    sys.exit(str(error))
