"""Plain reads and writes of one-partition topics."""

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import NewTopic

from tests.servers.waiting import eventually


def create_topic(kafka, name, config=None, on=None):
    """`on` has the ids of the brokers for each partition, such as [[1, 2, 3], [3]]."""
    admin = kafka.admin()
    placed = {"replica_assignment": on} if on else {}
    topic = NewTopic(name, len(on) if on else 1, config=config or {}, **placed)
    admin.create_topics([topic])[name].result()
    eventually(lambda: name in kafka.topics())  # the broker hears of it after the controller


def read_values(kafka, topic, isolation="read_committed"):
    consumer = Consumer(
        {
            "bootstrap.servers": kafka.bootstrap,
            "group.id": topic,
            "isolation.level": isolation,
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 10,
        }
    )
    consumer.assign([TopicPartition(topic, 0, 0)])
    values = []
    while not (record := consumer.poll(30)).error():
        values.append(record.value())
    consumer.close()
    assert record.error().code() == KafkaError._PARTITION_EOF
    return values


def write(config, topic, value, key=None, timeout=30):
    """Write one record, and return the error if that failed."""
    errors = []
    producer = Producer(config | {"message.timeout.ms": int(timeout * 1000), "log_level": 0})
    producer.produce(topic, value, key, on_delivery=lambda error, _: errors.append(error))
    producer.flush()
    return errors[0]
