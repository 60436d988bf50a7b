"""Prints what needs attention, on every hub: python consumer.py HOST:PORT"""

import sys

import fleetwire

reasons = ["Imported", "ProvisionFailed", "NonCompliant"]
for event in fleetwire.subscribe(sys.argv[1], group="my-consumer", reasons=reasons):
    print(event.hub, event.cluster, event.transition, flush=True)
