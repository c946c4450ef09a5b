"""From the CMU file to a map: python examples/plot_map.py DSL-StrongPasswordData.csv"""

import sys

from keyatlas import KeystrokeVerifier, read_attempts

attempts = read_attempts(sys.argv[1])
verifier = KeystrokeVerifier(random_state=0).fit(attempts.query("repetition <= 200"))
probes = attempts.query("200 < repetition <= 205")
verifier.plot_map(probes).write_html("map.html")
