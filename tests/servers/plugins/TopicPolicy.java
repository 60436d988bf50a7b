import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.*;
import java.util.*;
import org.apache.kafka.common.errors.*;
import org.apache.kafka.server.policy.*;

/** Refuses by the rules that `HostedKafkaServer.restrict` writes. Like a service, it gives no reason. */
public class TopicPolicy implements CreateTopicPolicy, AlterConfigPolicy {
    private Path file;

    public void configure(Map<String, ?> settings) {
        file = Path.of((String) settings.get("topic.policy.file"));
    }

    public void validate(CreateTopicPolicy.RequestMetadata topic) {
        Properties rules = rules();
        refuseIf(topic.numPartitions() > Long.parseLong(rules.getProperty("partitions", "9999")));
        refuseIf(rules.containsKey("required") && !topic.configs().containsKey(rules.get("required")));
        check(rules, topic.configs());
    }

    public void validate(AlterConfigPolicy.RequestMetadata change) {
        check(rules(), change.configs());
    }

    private void check(Properties rules, Map<String, String> config) {
        String settable = rules.getProperty("settable");
        if (settable != null && !List.of(settable.split(",")).containsAll(config.keySet()))
            throw new InvalidConfigurationException("Invalid config");
        refuseIf(rules.containsKey("no_compaction") && "compact".equals(config.get("cleanup.policy")));
        refuseIf(Long.parseLong(config.getOrDefault("retention.ms", "0"))
                > 86_400_000 * Long.parseLong(rules.getProperty("days", "9999")));
    }

    private static void refuseIf(boolean broken) {
        if (broken) throw new PolicyViolationException("Request parameters do not satisfy the policy");
    }

    private Properties rules() {
        try (var text = Files.newBufferedReader(file)) {
            Properties rules = new Properties();
            rules.load(text);
            return rules;
        } catch (IOException fault) {
            throw new UncheckedIOException(fault);
        }
    }

    public void close() {}
}
