import static java.nio.charset.StandardCharsets.UTF_8;

import java.net.URI;
import java.net.URLDecoder;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.time.OffsetDateTime;
import java.time.format.DateTimeFormatter;
import java.util.*;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import javax.security.auth.callback.*;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.*;

/**
 * Takes a token as MSK does: a URL with a Signature Version 4, here for eu-west-1.
 * The user is the access key, whose secret is "secret-of-" and the key.
 */
public class IamValidator implements AuthenticateCallbackHandler {
    static final String REGION = "eu-west-1";

    record Token(String value, String principalName, Long startTimeMs, long lifetimeMs)
            implements OAuthBearerToken {
        public Set<String> scope() { return Set.of(); }
    }

    public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
        for (Callback each : callbacks) {
            if (!(each instanceof OAuthBearerValidatorCallback asked))
                throw new UnsupportedCallbackException(each);
            try {
                asked.token(verified(asked.tokenValue()));
            } catch (GeneralSecurityException | RuntimeException fault) {
                asked.error("Access denied", null, null);
            }
        }
    }

    static Token verified(String value) throws GeneralSecurityException {
        URI url = URI.create(new String(Base64.getUrlDecoder().decode(value), UTF_8));
        Map<String, String> query = new HashMap<>();
        SortedSet<String> signed = new TreeSet<>();
        for (String pair : url.getRawQuery().split("&")) {
            String[] parts = pair.split("=", 2);
            query.put(parts[0], URLDecoder.decode(parts[1], UTF_8));
            if (!Set.of("X-Amz-Signature", "User-Agent").contains(parts[0])) signed.add(pair);
        }
        String user = query.get("X-Amz-Credential").split("/")[0], date = query.get("X-Amz-Date");
        String scope = date.substring(0, 8) + "/" + REGION + "/kafka-cluster/aws4_request";
        String host = "host:kafka." + REGION + ".amazonaws.com\n";
        String request = String.join("\n", "GET", "/", String.join("&", signed), host, "host", hash(""));
        byte[] key = ("AWS4secret-of-" + user).getBytes(UTF_8);
        for (String part : scope.split("/")) key = hmac(key, part);
        byte[] signature = hmac(key, String.join("\n", "AWS4-HMAC-SHA256", date, scope, hash(request)));
        long start = OffsetDateTime.parse(date, DateTimeFormatter.ofPattern("yyyyMMdd'T'HHmmssX"))
                .toInstant().toEpochMilli();
        long end = start + 1000 * Long.parseLong(query.get("X-Amz-Expires"));
        if (!HexFormat.of().formatHex(signature).equals(query.get("X-Amz-Signature"))
                || !query.get("Action").equals("kafka-cluster:Connect")
                || end < System.currentTimeMillis())
            throw new GeneralSecurityException();
        return new Token(value, user, start, end);
    }

    static String hash(String text) throws GeneralSecurityException {
        return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(text.getBytes(UTF_8)));
    }

    static byte[] hmac(byte[] key, String text) throws GeneralSecurityException {
        Mac mac = Mac.getInstance("HmacSHA256");
        mac.init(new SecretKeySpec(key, "HmacSHA256"));
        return mac.doFinal(text.getBytes(UTF_8));
    }

    public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> jaas) {}

    public void close() {}
}
