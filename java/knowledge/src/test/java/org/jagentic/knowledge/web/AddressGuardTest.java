package org.jagentic.knowledge.web;

import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.net.InetAddress;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Only classifies literals: nothing is looked up or dialled. */
class AddressGuardTest {
  @ParameterizedTest
  @ValueSource(
      strings = {
        "0.0.0.0",
        "127.8.8.8",
        "10.1.2.3",
        "172.31.255.255",
        "192.168.1.1",
        "100.127.0.1",
        "169.254.1.1",
        "255.255.255.255",
        "::",
        "::1",
        "::ffff:127.0.0.1",
        "fe80::1",
        "fd12::1",
        "2002:7f00:1::"
      })
  void theseAreNotPublic(String literal) throws Exception {
    assertFalse(AddressGuard.isPublic(InetAddress.getByName(literal)));
  }

  @ParameterizedTest
  @ValueSource(strings = {"192.0.2.1", "198.51.100.1", "203.0.113.1", "2001:db8::1"})
  void addressesOutsideThePrivateRangesArePublic(String literal) throws Exception {
    assertTrue(AddressGuard.isPublic(InetAddress.getByName(literal)));
  }
}
