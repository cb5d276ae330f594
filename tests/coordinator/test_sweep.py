from tests.support.group_client import GroupClient
from tests.support.transactional import Transactor


def test_removing_a_deleted_topics_offset_spares_what_a_transaction_holds_for_its_successor(kop_broker):
    port = kop_broker.listeners["kafka"][0].port
    with GroupClient(port) as client:
        topic, producer = client.create_topic(name="in"), Transactor(client).start()
        producer.hold_offset("g", topic, 5)
        client.delete_topic(topic)
        producer.commit()
        topic = client.create_topic(name="in")
        producer.hold_offset("g", topic, 7)
        client.delete_topic(client.create_topic())
        producer.commit()
        assert client.committed("g", topic).committed_offset == 7
