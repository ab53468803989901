package org.jagentic.knowledge.web;

import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.UnknownHostException;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.apache.hc.client5.http.DnsResolver;

/**
 * Keeps URLs that strangers chose away from private addresses.
 *
 * <p>It is the HTTP client's only resolver, so it sees every connection, redirects and robots.txt
 * included, and the address that it checked is the one that is dialled.
 */
record AddressGuard(List<String> allowHosts) implements DnsResolver {
  /** A block of addresses. */
  private record Range(byte[] prefix, int bits) {
    static Range of(String cidr) {
      String[] parts = cidr.split("/");
      InetAddress literal = new InetSocketAddress(parts[0], 0).getAddress();
      return new Range(literal.getAddress(), Integer.parseInt(parts[1]));
    }

    boolean holds(byte[] address) {
      boolean same = address.length == prefix.length;
      for (int bit = 0; same && bit < bits; bit++) {
        same = ((address[bit / 8] ^ prefix[bit / 8]) & (0x80 >> bit % 8)) == 0;
      }
      return same;
    }
  }

  /** Loopback, private, shared, link-local, multicast and reserved; for IPv6, all but global. */
  private static final List<Range> NOT_PUBLIC =
      Stream.of(
              "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12",
              "192.0.0.0/24 192.168.0.0/16 198.18.0.0/15 224.0.0.0/3 ::/3 4000::/2 8000::/1",
              "2001::/32 2002::/16") // These two tunnel to an IPv4 address, which may be private.
          .flatMap(line -> Stream.of(line.split(" ")))
          .map(Range::of)
          .toList();

  /** Thrown in place of connecting. */
  static final class Refused extends UnknownHostException {
    private static final long serialVersionUID = 1L;

    Refused(String site) {
      super(site + " is a private address; to allow it, add it to allow_hosts");
    }
  }

  static boolean isPublic(InetAddress address) {
    return NOT_PUBLIC.stream().noneMatch(range -> range.holds(address.getAddress()));
  }

  @Override
  public List<InetSocketAddress> resolve(String host, int port) throws UnknownHostException {
    String site =
        (host.contains(":") && !host.startsWith("[") ? "[" + host + "]" : host) + ":" + port;
    boolean allowed = allowHosts.stream().anyMatch(site::equalsIgnoreCase);
    List<InetSocketAddress> checked = new ArrayList<>();
    for (InetAddress address : InetAddress.getAllByName(host)) {
      if (!allowed && !isPublic(address)) {
        throw new Refused(site);
      }
      checked.add(new InetSocketAddress(address, port));
    }
    return checked;
  }

  /** Without its port no host can be checked, so none is given out. */
  @Override
  public InetAddress[] resolve(String host) throws UnknownHostException {
    throw new Refused(host);
  }

  @Override
  public String resolveCanonicalHostname(String host) {
    return host;
  }
}
