import java.io.File;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.MiniDFSCluster;

/** One name node and one data node on loopback. Prints the WebHDFS port, and ends when its input closes. */
public class MiniCluster {
    public static void main(String[] arguments) throws Exception {
        Configuration settings = new Configuration();
        for (String server : new String[] {"rpc", "servicerpc", "lifeline.rpc", "http", "https"}) {
            settings.set("dfs.namenode." + server + "-bind-host", "127.0.0.1");
        }
        settings.set("dfs.datanode.hostname", "127.0.0.1");
        settings.set("hadoop.prometheus.endpoint.enabled", "false");
        settings.set("hadoop.http.logs.enabled", "false");
        // Small, so that tests meet paged listings and files of several blocks.
        settings.set("dfs.ls.limit", "100");
        settings.set("dfs.blocksize", "8m");
        MiniDFSCluster cluster = new MiniDFSCluster.Builder(settings, new File(arguments[0])).build();
        cluster.waitActive();
        System.out.println(cluster.getNameNode().getHttpAddress().getPort());
        System.in.readAllBytes();
        Runtime.getRuntime().halt(0);
    }
}
