#include "core/base/encoding.h"

#include <gmock/gmock.h>

#include "core/base/error.h"
#include "tests/formats/packing.h"
#include "tests/formats/reading.h"
#include "tests/formats/samples.h"

namespace holdfast::encoding_test {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

const std::vector<Key> kKeys{category_key("city"), number_key("n")};
const TableSpec kCyrillic{.encoding = "cp1251"};

struct Word {
  std::string encoding;
  std::string bytes;
  std::string text;
  bool can_be_cut = true;
};

const std::vector<Word> kWords{{"cp1251", "\xCE\xEC\xF1\xEA", "Омск"},
                               {"latin-1", "\x80 \xF6", "€ ö"},
                               {"ISO-8859-2", "\xA3\xF3\x64\xBC", "Łódź"},
                               {"macintosh", "K\x9Aln", "Köln"},
                               // The second bytes are those of \ and |.
                               {"Shift_JIS", "\x95\x5C\x83\x7C\\", "表ポ\\"},
                               {"GBK", "\xB1\xB1\xBE\xA9", "北京"},
                               // iconv holds a letter back in case an accent follows.
                               {"windows-1258", "Hu\xEA", "Huê"},
                               {"utf-8-sig", "Köln", "Köln"},
                               {"ISO-2022-JP", "\x1B$B$\"$,\x1B(B", "あが", false}};

TEST(Encoding, ADeclaredOneGivesTheRowsOfUtf8InAnyBlocks) {
  for (const auto& [encoding, bytes, text, can_be_cut] : kWords) {
    SCOPED_TRACE(encoding);
    const std::string table = "n|" + bytes + "\r\n1|" + bytes + "\r\n2|Oslo\r\n3|" + bytes;
    const std::vector<Key> keys{category_key(text), number_key("n")};
    const Transcript clean{text + "|1", "Oslo|2", text + "|3"};
    const DataSpec data{.table = {.encoding = encoding}};
    for (const std::size_t blocks : {std::size_t{1}, std::size_t{3}, table.size()}) {
      EXPECT_EQ(read_all(table, keys, data.table, blocks), clean);
    }
    EXPECT_EQ(read_all(packed(Compression::gzip, table), keys, data.table), clean);
    const DataFile file = file_of(table);
    EXPECT_EQ(open_records(file, data)->why_unsplittable().empty(), can_be_cut);
    EXPECT_EQ(decode_text(bytes, encoding, "", ""), text);
  }
}

TEST(Encoding, AStrayByteDamagesItsRowAndNoOther) {
  const std::string table = "city,note,n\nKöln,ok,1\nKöln,caf\xE9,2\nKöln,ok,3\n";
  for (const std::size_t blocks : {1, 4}) {
    EXPECT_THAT(read_all(table, kKeys, {}, blocks),
                ElementsAre("Köln|1",
                            AllOf(StartsWith("line 3: it is not valid UTF-8, at the byte 0xE9"),
                                  HasSubstr("data.encoding")),
                            "Köln|3"));
  }
  EXPECT_THAT(read_all("city,n\n\xCE\x98,1\n\xCE\xEC,2\n", kKeys, kCyrillic),
              ElementsAre(StartsWith("line 2: it is not valid cp1251, at the byte 0x98"), "Ом|2"));
  EXPECT_THAT(refusal_of("city,n,Gr\xF6\xDF\x65\nOslo,1,2\n", kKeys),
              AllOf(HasSubstr("line 1: it is not valid UTF-8"), HasSubstr("data.encoding")));
}

TEST(Encoding, Utf8IsNotMisreadAsWhatTheJobDeclares) {
  std::string ascii = "city,n\n";
  for (int row = 0; row < 20'000; ++row) ascii += "Oslo,1\n";
  for (const std::size_t blocks : {1, 7}) {
    EXPECT_THAT(refusal_of(ascii + "Омск,2\n", kKeys, kCyrillic, blocks),
                HasSubstr(R"(is UTF-8, but data.encoding is "cp1251")"));
    // This word is valid UTF-8 by chance, as the file's other words show.
    EXPECT_EQ(
        read_all(ascii + "\xCE\xEC,2\n" + ascii + "\xC5\xB8,3\n", kKeys, kCyrillic, blocks).back(),
        "Её|3");
  }
  EXPECT_THAT(refusal_of("city,n\nOslo,12\n", kKeys, {.encoding = "utf-16"}),
              HasSubstr("data.encoding"));
}

TEST(Encoding, AByteOrderMarkOverridesTheJob) {
  for (const std::string& file : {"\uFEFFcity,n\nОмск,1\n"s, utf16_bytes(u"\uFEFFcity,n\nОмск,1"),
                                  utf16_bytes(u"\uFEFFcity,n\nОмск,1\n", true)}) {
    EXPECT_THAT(read_all(file, kKeys, kCyrillic), ElementsAre("Омск|1"));
  }
  EXPECT_EQ(decode_text("\xFF\xFE\0\0a\0\0\0"s, "", "", ""), "a");
}

TEST(Encoding, Utf16WithoutAMarkMustBeDeclared) {
  const std::u16string table = u"city,n\nKöln,1\n";
  EXPECT_THAT(refusal_of(utf16_bytes(table), kKeys), HasSubstr("data.encoding"));
  EXPECT_THAT(read_all(utf16_bytes(table), kKeys, {.encoding = "utf-16"}), ElementsAre("Köln|1"));
  EXPECT_THAT(read_all(utf16_bytes(table, true), kKeys, {.encoding = "utf-16be"}),
              ElementsAre("Köln|1"));
}

TEST(Encoding, Utf16IsStrictAndKeepsPairsAcrossBuffers) {
  std::u16string table = u"\uFEFFcity,n\n";
  for (int row = 0; row < 50'000; ++row) table += u"\U0001F600,1\n";
  EXPECT_EQ(read_all(utf16_bytes(table), kKeys), Transcript(50'000, "\U0001F600|1"));
  EXPECT_THAT(refusal_of(utf16_bytes(table + u'\xD800' + u",2\n"), kKeys),
              HasSubstr("line 50002: it is not valid UTF-16LE"));
  EXPECT_THAT(refusal_of(utf16_bytes(table) + "x", kKeys), HasSubstr("line 50002"));
}

TEST(Encoding, OnlyNamesAreEncodings) {
  for (const char* name : {"utf-8", "utf-16", "latin-1", "Windows-1251", "shift-jis", "gb18030"}) {
    EXPECT_TRUE(is_encoding(name)) << name;
  }
  for (const char* name : {"", " ", "-", "ansi", "utf-8//IGNORE", "ascii//TRANSLIT", "//"}) {
    EXPECT_FALSE(is_encoding(name)) << name;
  }
}

TEST(Encoding, AWholeTextNamesTheLineOfWhatIsNotValid) {
  // Cut short, a surrogate, too long a form, and beyond Unicode.
  for (const std::string bad : {"\xC3", "\xED\xA0\x80", "\xC0\xAF", "\xF4\x90\x80\x80"}) {
    EXPECT_THAT([&] { decode_text("ö\r\nb\r\nc" + bad, "", "it", "Mend it"); },
                ThrowsMessage<InputError>(
                    AllOf(StartsWith("it, line 3: it is not valid UTF-8"), HasSubstr("Mend it"))));
  }
}

}  // namespace
}  // namespace holdfast::encoding_test
