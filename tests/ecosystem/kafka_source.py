"""A source for ansible-rulebook with the client and the event shape of `ansible.eda.kafka`."""

import json

from aiokafka import AIOKafkaConsumer


async def main(queue, args):
    consumer = AIOKafkaConsumer(
        bootstrap_servers=f"{args['host']}:{args['port']}", auto_offset_reset=args["offset"]
    )
    consumer.subscribe(pattern=args["topic_pattern"])
    async with consumer:
        async for record in consumer:
            headers = {name: value.decode() for name, value in record.headers}
            await queue.put({"body": json.loads(record.value), "meta": {"headers": headers}})
