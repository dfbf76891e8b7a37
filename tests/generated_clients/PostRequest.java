import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse.BodyHandlers;
import java.nio.file.Path;

/**
 * Usage: java PostRequest.java URL CONTENT_TYPE BODY_FILE, with the API key in API_KEY.
 * Prints the response's status code on one line, then its body.
 */
public class PostRequest {
    public static void main(String[] arguments) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(arguments[0]))
                .header("Authorization", "Bearer " + System.getenv("API_KEY"))
                .header("Content-Type", arguments[1])
                .POST(BodyPublishers.ofFile(Path.of(arguments[2])))
                .build();
        // With default settings, the first request on a connection offers "Upgrade: h2c".
        var response = HttpClient.newHttpClient().send(request, BodyHandlers.ofByteArray());
        System.out.println(response.statusCode());
        System.out.writeBytes(response.body());
        System.out.flush();
    }
}
