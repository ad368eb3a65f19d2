#pragma once

#include <pugixml.hpp>
#include <string>
#include <string_view>

namespace holdfast {

/// Keeps every space and line end of an element's text, since it may be an object's key. Empty
/// unless `text` is well formed, so that half an answer is never taken for the whole.
inline pugi::xml_document parse_xml(std::string_view text) {
  constexpr unsigned kOptions =
      pugi::parse_cdata | pugi::parse_escapes | pugi::parse_ws_pcdata_single;
  pugi::xml_document document;
  if (!document.load_buffer(text.data(), text.size(), kOptions, pugi::encoding_utf8)) {
    document.reset();
  }
  return document;
}

/// The first element called `name` at any depth below `node`; null if there is none.
inline pugi::xml_node find_element(const pugi::xml_node& node, std::string_view name) {
  return node.find_node([name](const pugi::xml_node& each) { return each.name() == name; });
}

/// The text of what `find_element` finds; empty if it finds nothing.
inline std::string xml_text(const pugi::xml_node& node, std::string_view name) {
  return find_element(node, name).child_value();
}

}  // namespace holdfast
